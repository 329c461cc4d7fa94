#include "fs/store/content/chunk.h"

#include <inttypes.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/store/committer.h"
#include "fs/store/content/pack.h"
#include "fs/store/content/pins.h"
#include "fs/store/content/staging.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

enum {
	/* Compression runs while a writer waits, so speed counts for more than the last 5%. */
	ZSTD_LEVEL = 1,
	SAMPLE_BYTES = 4096,
	/* Reads don't end where chunks do, so the next read needs the same chunk. The slots hold 24
	 * MiB at most. */
	CACHE_SLOTS = 64,
	/* How often to search again after losing a race to store the same bytes. Someone who makes
	 * collisions on purpose only gets copies. */
	SEARCHES_MAX = 3,
};

struct chunk_cache {
	MUTEX(RANK_CHUNK_CACHE) lock;
	struct {
		int64_t id;
		struct bytes *plain;
	} slots[CACHE_SLOTS];
};

struct chunk_cache *chunk_cache_new(void)
{
	return calloc(1, sizeof(struct chunk_cache));
}

void chunk_cache_clear(struct chunk_cache *cache)
{
	HOLD(&cache->lock);
	for (size_t i = 0; i < CACHE_SLOTS; i++)
		bytes_drop(&cache->slots[i].plain);
}

void chunk_cache_free(struct chunk_cache *cache)
{
	if (cache)
		chunk_cache_clear(cache);
	free(cache);
}

static struct bytes *cache_get(struct chunk_cache *cache, int64_t id)
{
	size_t at = (uint64_t)id % CACHE_SLOTS;
	HOLD(&cache->lock);
	return cache->slots[at].id == id ? bytes_ref(cache->slots[at].plain) : NULL;
}

static void cache_put(struct chunk_cache *cache, int64_t id, struct bytes *plain)
{
	size_t at = (uint64_t)id % CACHE_SLOTS;
	HOLD(&cache->lock);
	bytes_drop(&cache->slots[at].plain);
	cache->slots[at].id = id;
	cache->slots[at].plain = bytes_ref(plain);
}

static XXH128_canonical_t hash_of(const void *data, size_t size)
{
	XXH128_canonical_t hash;
	XXH128_canonicalFromHash(&hash, XXH3_128bits(data, size));
	return hash;
}

static int damaged(int64_t id, const char *how, struct error *err)
{
	return error_msg(err, EIO, "the store is damaged: chunk %" PRId64 " %s", id, how);
}

static int select_chunk(struct db *db, int64_t id, struct object *out_chunk, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db,
	                  "SELECT xxh3, size, codec, stored_size, pack, pack_offset, data, tenant"
	                  " FROM chunk LEFT JOIN inline_chunk USING (id) WHERE id = ?",
	                  DB_ARGS(db_int(id)), &row, err);
	if (rc <= 0)
		return rc < 0 ? rc : damaged(id, "is missing", err);
	struct object chunk = {
		.id = id,
		.size = (uint64_t)sqlite3_column_int64(row, 1),
		.codec = sqlite3_column_int(row, 2),
		.stored_size = (size_t)sqlite3_column_int64(row, 3),
		.pack = sqlite3_column_int64(row, 4),
		.pack_offset = sqlite3_column_int64(row, 5),
	};
	if (sqlite3_column_bytes(row, 0) != XXH3_BYTES || chunk.size > CHUNK_MAX ||
	    chunk.stored_size > CHUNK_MAX)
		return damaged(id, "has a malformed row", err);
	memcpy(chunk.hash, sqlite3_column_blob(row, 0), XXH3_BYTES);
	chunk.tenant = sqlite3_column_int64(row, 7);
	if (!chunk.pack && sqlite3_column_type(row, 6) != SQLITE_NULL) {
		const void *data = sqlite3_column_blob(row, 6);
		chunk.data = bytes_new(data, (size_t)sqlite3_column_bytes(row, 6));
		if (!chunk.data)
			return error_oom(err);
	}
	*out_chunk = chunk;
	return 0;
}

static int decode(struct store_reader *reader, const struct object *chunk, struct bytes **out_plain,
                  struct error *err)
{
	if (!chunk->data)
		return damaged(chunk->id, "has lost its bytes", err);
	bool compressed = chunk->codec == CODEC_ZSTD;
	AUTO_BYTES struct bytes *plain =
		compressed ? bytes_new(NULL, chunk->size) : bytes_ref(chunk->data);
	if (!plain)
		return error_oom(err);
	size_t size = plain->size;
	if (compressed)
		size = ZSTD_decompressDCtx(reader->decompressor, plain->data, plain->size,
		                           chunk->data->data, chunk->data->size);
	if (size != chunk->size ||
	    memcmp(hash_of(plain->data, size).digest, chunk->hash, XXH3_BYTES) != 0)
		return damaged(chunk->id, "doesn't match its hash", err);
	*out_plain = TAKE(plain);
	return 0;
}

static int explain_absence(struct db *db, int64_t id, struct error *err)
{
	int64_t is_placed = 0;
	int rc = db_integer(db, "SELECT 1 FROM remote_place WHERE chunk = ?", DB_ARGS(db_int(id)),
	                    &is_placed, err);
	if (rc == 0 && is_placed)
		return error_msg(err, ENODATA, "chunk %" PRId64 " is only in the bucket", id);
	return rc < 0 ? rc : damaged(id, "has lost its bytes", err);
}

/* The collector may move a chunk between our finding it and our reading it. */
static int load_stored(struct store *store, struct store_reader *reader, int64_t id,
                       struct object *chunk, struct error *err)
{
	for (int64_t tried = 0;; tried = chunk->pack) {
		int rc = 0;
		if (!staging_get(store->staging, id, chunk))
			rc = select_chunk(reader->db, id, chunk, err);
		if (rc != 0 || chunk->data)
			return rc;
		if (!chunk->pack)
			return explain_absence(reader->db, id, err);
		rc = packs_read(store->packs, chunk, &chunk->data, err);
		if (chunk->data)
			return 0;
		if (chunk->pack == tried)
			return rc ?: -EIO;
	}
}

static int load(struct store *store, struct store_reader *reader, int64_t id,
                struct bytes **out_plain, struct error *err)
{
	AUTO_OBJECT struct object chunk = { 0 };
	int rc = load_stored(store, reader, id, &chunk, err);
	return rc ?: decode(reader, &chunk, out_plain, err);
}

int chunk_load(struct store *store, int64_t id, struct bytes **out_plain, struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	return store_reader_acquire(store, &reader, err) ?: load(store, reader, id, out_plain, err);
}

int chunk_load_stored(struct store *store, int64_t id, struct object *chunk,
                      struct bytes **out_plain, struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	int rc = store_reader_acquire(store, &reader, err);
	if (rc != 0)
		return rc;
	rc = load_stored(store, reader, id, chunk, err);
	return rc ?: decode(reader, chunk, out_plain, err);
}

int chunk_decode(struct store *store, const struct object *chunk, struct bytes **out_plain,
                 struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	return store_reader_acquire(store, &reader, err) ?: decode(reader, chunk, out_plain, err);
}

int chunk_describe(struct store *store, int64_t id, struct object *out_chunk, struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	int rc = store_reader_acquire(store, &reader, err);
	rc = rc ?: select_chunk(reader->db, id, out_chunk, err);
	object_clear(out_chunk);
	return rc;
}

int chunk_is_local(struct store *store, int64_t id, struct error *err)
{
	AUTO_OBJECT struct object staged = { 0 };
	AUTO_QUERY struct store_query query = { 0 };
	if (staging_get(store->staging, id, &staged))
		return 1;
	return store_query_first(store, &query,
	                         "SELECT 1 FROM chunk c WHERE id = ? AND " CHUNK_IS_LOCAL,
	                         DB_ARGS(db_int(id)), err);
}

struct bytes *chunk_cache_get(struct store *store, int64_t id)
{
	return cache_get(store->cache, id);
}

void chunk_cache_put(struct store *store, int64_t id, struct bytes *plain)
{
	cache_put(store->cache, id, plain);
}

int chunk_get(struct store *store, int64_t id, struct bytes **out_plain, struct error *err)
{
	struct bytes *plain = cache_get(store->cache, id);
	if (!plain) {
		int rc = chunk_load(store, id, &plain, err);
		if (rc < 0)
			return rc;
		cache_put(store->cache, id, plain);
	}
	*out_plain = plain;
	return 0;
}

/* Finds the newest chunk with this hash, since a chunk is stored again only when the older one
 * turned out wrong. */
static int find_candidate(struct store *store, struct db *db, const struct object *chunk,
                          int64_t *out_id, struct error *err)
{
	*out_id = staging_find(store->staging, chunk);
	if (*out_id)
		return 0;
	return db_integer(db,
	                  "SELECT id FROM chunk c WHERE xxh3 = ? AND tenant = ? AND " CHUNK_IS_LOCAL
	                  " ORDER BY id DESC LIMIT 1",
	                  DB_ARGS(db_bytes(chunk->hash, XXH3_BYTES), db_int(chunk->tenant)), out_id,
	                  err);
}

/* XXH3 can be made to collide and disks decay, so only the stored bytes themselves, not even the
 * cache's, prove a match. */
static bool pin_if_equal(struct store *store, struct store_reader *reader, int64_t id,
                         const void *data, size_t size, struct buffer *pins)
{
	AUTO_BYTES struct bytes *plain = NULL;
	return pins_add(store->pins, id, pins) == 0 && load(store, reader, id, &plain, NULL) == 0 &&
	       plain->size == size && memcmp(plain->data, data, size) == 0;
}

/* Compression must save a sixteenth to be worth undoing on every read. Returns the size, or 0. */
static size_t compress(struct store_reader *reader, void *out, const void *data, size_t size)
{
	size_t result = ZSTD_compressCCtx(reader->compressor, out, size - size / 16, data, size,
	                                  ZSTD_LEVEL);
	return ZSTD_isError(result) ? 0 : result;
}

/* After a chunk that wouldn't shrink, such as one of a video, two samples decide whether the next
 * is worth compressing. */
static bool looks_random(struct store_reader *reader, void *scratch, const char *data, size_t size)
{
	return reader->last_was_random && size >= CHUNK_MIN &&
	       !compress(reader, scratch, data, SAMPLE_BYTES) &&
	       !compress(reader, scratch, data + size - SAMPLE_BYTES, SAMPLE_BYTES);
}

static int encode(struct store_reader *reader, struct object *chunk, const void *data,
                  struct error *err)
{
	AUTO_BYTES struct bytes *scratch = bytes_new(NULL, chunk->size);
	if (!scratch)
		return error_oom(err);
	size_t size = 0;
	if (!looks_random(reader, scratch->data, data, chunk->size))
		size = compress(reader, scratch->data, data, chunk->size);
	reader->last_was_random = size == 0;
	chunk->codec = size == 0 ? CODEC_PLAIN : CODEC_ZSTD;
	if (size == 0) {
		memcpy(scratch->data, data, chunk->size);
		chunk->data = TAKE(scratch);
	} else {
		chunk->data = bytes_new(scratch->data, size);
		if (!chunk->data)
			return error_oom(err);
	}
	chunk->stored_size = chunk->data->size;
	return 0;
}

int chunk_encode(struct store *store, struct object *chunk, const void *data, struct error *err)
{
	AUTO_STORE_READER struct store_reader *reader = NULL;
	return store_reader_acquire(store, &reader, err) ?: encode(reader, chunk, data, err);
}

int chunk_put(struct store *store, int64_t tenant, const void *data, size_t size,
              struct buffer *pins, int64_t *out_id, struct error *err)
{
	AUTO_OBJECT struct object chunk = { .tenant = tenant, .hashed = true, .size = size };
	memcpy(chunk.hash, hash_of(data, size).digest, XXH3_BYTES);
	AUTO_STORE_READER struct store_reader *reader = NULL;
	int rc = store_reader_acquire(store, &reader, err);
	if (rc != 0)
		return rc;

	for (int search = 1; !chunk.id; search++) {
		uint64_t generation = staging_generation(store->staging);
		int64_t candidate = 0;
		rc = find_candidate(store, reader->db, &chunk, &candidate, err);
		if (rc < 0)
			return rc;
		if (candidate && pin_if_equal(store, reader, candidate, data, size, pins)) {
			*out_id = candidate;
			return 0;
		}
		rc = chunk.data ? 0 : encode(reader, &chunk, data, err);
		if (rc < 0)
			return rc;
		rc = staging_add(store->staging, &chunk, search < SEARCHES_MAX ? &generation : NULL,
		                 pins);
		if (rc == -ENOMEM)
			return error_oom(err);
	}
	if (staging_wants_commit(store->staging))
		committer_commit_soon(store->committer);
	*out_id = chunk.id;
	return 0;
}

int chunk_insert(struct db *writer, const struct object *chunk, struct error *err)
{
	int rc = db_run(writer,
	                "INSERT INTO chunk (id, tenant, xxh3, size, codec, stored_size, pack,"
	                " pack_offset) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
	                DB_ARGS(db_int(chunk->id), db_int(chunk->tenant),
	                        db_bytes(chunk->hash, XXH3_BYTES), db_int((int64_t)chunk->size),
	                        db_int(chunk->codec), db_int((int64_t)chunk->stored_size),
	                        db_id(chunk->pack), db_int(chunk->pack_offset)),
	                err);
	if (rc < 0 || chunk->pack)
		return rc;
	return db_run(writer, "INSERT INTO inline_chunk VALUES (?, ?)",
	              DB_ARGS(db_int(chunk->id), db_bytes(chunk->data->data, chunk->data->size)),
	              err);
}
