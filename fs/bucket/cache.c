/* The fetch cache in cache.db, which internal.h describes. */
#include "fs/bucket/internal.h"

#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/store/capacity.h"
#include "fs/store/internal.h"

/* The most that one call shrinks the cache by. Readers wait meanwhile, and the mount's threads are
 * among them. */
#define SHRINK_STEP (4 * MIB)

enum {
	PAGE_BYTES = 4096,
	ROW_BYTES = 100, /* about what its key and index entry take */
};

static const char setup[] = "PRAGMA page_size = 4096;"
			    "PRAGMA auto_vacuum = FULL;"
			    "PRAGMA locking_mode = EXCLUSIVE;"
			    "PRAGMA secure_delete = OFF;"
			    "PRAGMA synchronous = OFF;"
			    "PRAGMA journal_mode = OFF;"
			    "CREATE TABLE IF NOT EXISTS chunk (tenant INTEGER, sha256 BLOB,"
			    " codec INTEGER, data BLOB, UNIQUE (sha256, tenant))";

struct fetch_cache {
	struct store *store;
	char *path;
	_Atomic uint64_t bytes;
	FAIR_MUTEX(RANK_FETCH_CACHE) lock;
	struct db *db; /* NULL until it is needed */
};

static void measure(struct fetch_cache *cache)
{
	struct stat file = { 0 };
	(void)stat(cache->path, &file);
	capacity_add_pack_bytes(cache->store->capacity, file.st_size - (int64_t)cache->bytes);
	cache->bytes = (uint64_t)file.st_size;
}

struct fetch_cache *fetch_cache_new(struct store *store, const char *store_path)
{
	AUTO_FREE struct fetch_cache *cache = calloc(1, sizeof(*cache));
	if (!cache || asprintf(&cache->path, "%s/cache.db", store_path) < 0)
		return NULL;
	cache->store = store;
	measure(cache);
	return TAKE(cache);
}

void fetch_cache_free(struct fetch_cache *cache)
{
	if (!cache)
		return;
	db_close(cache->db);
	free(cache->path);
	free(cache);
}

uint64_t fetch_cache_bytes(const struct fetch_cache *cache)
{
	return cache->bytes;
}

static int open_file(struct fetch_cache *cache, struct error *err)
{
	ASSERT_HELD(&cache->lock);
	if (cache->db)
		return 0;
	(void)mknod(cache->path, S_IFREG | 0600, 0); /* SQLite would make it readable by all */
	return db_open(cache->path, SQLITE_OPEN_READWRITE, setup, &cache->db, err);
}

static void discard(struct fetch_cache *cache, const struct error *why)
{
	log_line("discarding cache.db: %s", why->text);
	db_close(TAKE(cache->db));
	unlink(cache->path);
	measure(cache);
}

static int select_chunk(struct db *db, struct remote_place_row *place, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(
		db, "SELECT codec, data FROM chunk WHERE sha256 = ? AND tenant = ?",
		DB_ARGS(db_bytes(place->sha256, SHA256_BYTES), db_int(place->chunk.tenant)), &row,
		err);
	if (rc <= 0)
		return rc;
	const void *data = sqlite3_column_blob(row, 1);
	place->chunk.codec = sqlite3_column_int(row, 0);
	place->chunk.data = bytes_new(data, (size_t)sqlite3_column_bytes(row, 1));
	return 0;
}

bool fetch_cache_get(struct fetch_cache *cache, struct remote_place_row *place)
{
	struct error err;
	if (cache->bytes == 0)
		return false;
	HOLD_FAIR(&cache->lock);
	if (open_file(cache, &err) < 0 || select_chunk(cache->db, place, &err) < 0)
		discard(cache, &err);
	return place->chunk.data;
}

struct cache_addition {
	const struct remote_place_row *places;
	size_t count;
	uint64_t limit;
};

static int make_room(struct db *db, uint64_t max_bytes, struct error *err)
{
	for (;;) {
		int64_t pages = 0, free_pages = 0;
		int rc = db_integer(db, "PRAGMA page_count", NULL, &pages, err);
		rc = rc ?: db_integer(db, "PRAGMA freelist_count", NULL, &free_pages, err);
		if (rc < 0 || (uint64_t)(pages - free_pages) * PAGE_BYTES <= max_bytes)
			return rc;
		rc = db_run(db, "DELETE FROM chunk WHERE rowid = (SELECT min(rowid) FROM chunk)",
		            NULL, err);
		if (rc < 0 || sqlite3_changes(db_handle(db)) == 0)
			return rc;
	}
}

/* Room is made before each chunk, so that it takes the pages that were freed and no page has to
 * move. */
static int add_chunks(struct db *db, void *context, struct error *err)
{
	const struct cache_addition *addition = context;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < addition->count; i++) {
		const struct remote_place_row *place = &addition->places[i];
		const struct bytes *data = place->chunk.data;
		if (!data || data->size + ROW_BYTES > addition->limit)
			continue;
		rc = make_room(db, addition->limit - data->size - ROW_BYTES, err);
		if (rc < 0)
			return rc;
		rc = db_run(db, "INSERT OR REPLACE INTO chunk VALUES (?, ?, ?, ?)",
		            DB_ARGS(db_int(place->chunk.tenant),
		                    db_bytes(place->sha256, SHA256_BYTES),
		                    db_int(place->chunk.codec), db_bytes(data->data, data->size)),
		            err);
	}
	return rc ?: make_room(db, addition->limit, err);
}

/* The cache never takes more than half of the room that jobs have left. */
bool fetch_cache_put(struct fetch_cache *cache, const struct remote_place_row *places, size_t count,
                     uint64_t limit)
{
	struct error err;
	HOLD_FAIR(&cache->lock);
	uint64_t before = cache->bytes;
	limit = MIN(limit, (before + store_usage(cache->store).available) / 2);
	struct cache_addition addition = { places, count,
		                           MAX(limit, before - MIN(before, SHRINK_STEP)) };
	if (count == 0 && before <= limit)
		return false;
	if (open_file(cache, &err) < 0 ||
	    db_transaction(cache->db, add_chunks, &addition, &err) < 0)
		discard(cache, &err);
	measure(cache);
	return cache->bytes > limit && cache->bytes < before;
}
