#include "fs/store/pack.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/store/db.h"
#include "fs/store/room.h"
#include "fs/store/staging.h"

/* Small enough to rewrite quickly when most of it is garbage. */
#define PACK_FULL ((int64_t)(128 * MIB))

/* Packs that are kept open. Pack n uses slot n % SLOTS. */
enum {
	SLOTS = 32
};

/* A row wastes a fifth of a page on average, which is 3% of a chunk at this page size. Truncating
 * the journal is synced, where deleting it would need a sync of the directory too. The cache is
 * small because pages are written once and the kernel caches them. */
static const char pack_setup[] = "PRAGMA page_size = 16384;"
				 "PRAGMA cache_size = 32;"
				 "PRAGMA secure_delete = OFF;"
				 "PRAGMA synchronous = FULL;"
				 "PRAGMA journal_mode = TRUNCATE;";

struct slot {
	struct fair_lock lock;
	int64_t pack;
	struct db *db;
};

struct packs {
	char *path;
	struct room *room;
	struct slot slots[SLOTS];

	/* The appending thread's own. */
	int64_t newest;
	int64_t newest_file_bytes;
};

struct append {
	const struct list *chunks;
	int64_t offset;
};

struct pack_path {
	char text[PATH_MAX];
};

static struct pack_path path_of(const struct packs *packs, int64_t pack, const char *suffix)
{
	struct pack_path path;
	(void)snprintf(path.text, sizeof(path.text), "%s/%08" PRId64 ".db%s", packs->path, pack,
	               suffix);
	return path;
}

static int64_t file_bytes(const struct packs *packs, int64_t pack)
{
	struct stat file;
	return stat(path_of(packs, pack, "").text, &file) == 0 ? file.st_size : 0;
}

/* A journal with anything in it must stay: the next open undoes a cut-off append with it. */
static void close_slot(struct packs *packs, struct slot *slot)
{
	if (!slot->db)
		return;
	db_close(TAKE(slot->db));
	struct pack_path journal = path_of(packs, slot->pack, "-journal");
	struct stat file;
	if (stat(journal.text, &file) == 0 && file.st_size == 0)
		unlink(journal.text);
}

static int open_slot(struct packs *packs, struct slot *slot, int64_t pack, int flags,
                     struct error *err)
{
	if (slot->db && slot->pack == pack)
		return 0;
	close_slot(packs, slot);
	slot->pack = pack;
	return db_open(path_of(packs, pack, "").text, SQLITE_OPEN_READWRITE | flags, pack_setup,
	               &slot->db, err);
}

/* Totals the packs' sizes, and removes those that a crash left with no row pointing into them. */
static int survey(struct packs *packs, int64_t last_indexed, struct error *err)
{
	DIR *dir = opendir(packs->path);
	if (!dir)
		return error_set(err, errno, "open '%s'", packs->path);
	int64_t total = 0;
	for (struct dirent *entry; (entry = readdir(dir));) {
		char *suffix;
		int64_t pack = strtoll(entry->d_name, &suffix, 10);
		if (pack <= 0 || strncmp(suffix, ".db", 3) != 0)
			continue;
		if (pack > last_indexed)
			unlinkat(dirfd(dir), entry->d_name, 0);
		else if (suffix[3] == '\0')
			total += file_bytes(packs, pack);
	}
	closedir(dir);
	room_add_pack_bytes(packs->room, total);
	return 0;
}

int packs_open(const char *store_path, int64_t last_indexed, struct room *room,
               struct packs **out_packs, struct error *err)
{
	AUTO_FREE struct packs *packs = calloc(1, sizeof(*packs));
	if (!packs || asprintf(&packs->path, "%s/packs", store_path) < 0)
		return error_oom(err);
	packs->room = room;
	int rc = mkdir(packs->path, 0700) < 0 && errno != EEXIST
	                 ? error_set(err, errno, "make directory '%s'", packs->path)
	                 : survey(packs, last_indexed, err);
	if (rc < 0) {
		free(packs->path);
		return rc;
	}
	packs->newest = last_indexed;
	packs->newest_file_bytes = file_bytes(packs, last_indexed);
	if (packs->newest_file_bytes == 0) /* a lost pack's offsets mustn't get new meanings */
		packs->newest++;
	*out_packs = TAKE(packs);
	return 0;
}

void packs_close(struct packs *packs)
{
	if (!packs)
		return;
	for (size_t i = 0; i < SLOTS; i++)
		close_slot(packs, &packs->slots[i]);
	free(packs->path);
	free(packs);
}

static int insert_chunks(struct db *db, void *context, struct error *err)
{
	struct append *append = context;
	int rc = db_run(db,
	                "CREATE TABLE IF NOT EXISTS chunk"
	                " (offset INTEGER PRIMARY KEY, data BLOB NOT NULL)",
	                NULL, err);
	if (rc == 0)
		rc = db_integer(
			db, "SELECT offset + length(data) FROM chunk ORDER BY offset DESC LIMIT 1",
			NULL, &append->offset, err);
	int64_t offset = append->offset;
	LIST_EACH (link, append->chunks) {
		if (rc < 0)
			break;
		const struct bytes *stored = CONTAINER_OF(link, struct staged, queue)->object.data;
		rc = db_run(db, "INSERT INTO chunk VALUES (?, ?)",
		            DB_ARGS(db_int(offset), db_bytes(stored->data, stored->size)), err);
		offset += (int64_t)stored->size;
	}
	return rc;
}

static int append_to_newest(struct packs *packs, struct append *append, struct error *err)
{
	struct slot *slot = &packs->slots[packs->newest % SLOTS];
	HOLD_FAIR(&slot->lock);
	int rc = open_slot(packs, slot, packs->newest, SQLITE_OPEN_CREATE, err);
	if (rc == 0)
		rc = db_transaction(slot->db, insert_chunks, append, err);
	if (rc < 0)
		close_slot(packs, slot);

	int64_t size = file_bytes(packs, packs->newest);
	room_add_pack_bytes(packs->room, size - packs->newest_file_bytes);
	packs->newest_file_bytes = size;
	return rc;
}

static void start_new_pack(struct packs *packs)
{
	packs->newest++;
	packs->newest_file_bytes = 0;
}

int packs_append(struct packs *packs, const struct list *chunks, int64_t *out_pack,
                 int64_t *out_offset, struct error *err)
{
	if (packs->newest_file_bytes >= PACK_FULL)
		start_new_pack(packs);
	struct append append = { .chunks = chunks };
	int rc = append_to_newest(packs, &append, err);
	if (rc == -EIO &&
	    packs->newest_file_bytes > 0) /* one damaged file mustn't stop the store */
		start_new_pack(packs);
	if (rc < 0)
		return rc;
	*out_pack = packs->newest;
	*out_offset = append.offset;
	return 0;
}

/* Straight into our buffer, where a SELECT would gather the pages in one of SQLite's first. */
static int read_row(struct db *db, int64_t offset, struct bytes *stored)
{
	sqlite3_blob *blob = NULL;
	int result = sqlite3_blob_open(db_handle(db), "main", "chunk", "data", offset, 0, &blob);
	if (result == SQLITE_OK)
		result = sqlite3_blob_read(blob, stored->data, (int)stored->size, 0);
	sqlite3_blob_close(blob);
	return result;
}

int packs_read(struct packs *packs, const struct object *chunk, struct bytes **out_stored,
               struct error *err)
{
	AUTO_BYTES struct bytes *stored = bytes_new(NULL, chunk->stored_size);
	if (!stored)
		return error_oom(err);
	struct slot *slot = &packs->slots[(uint64_t)chunk->pack % SLOTS];
	HOLD_FAIR(&slot->lock);
	int rc = open_slot(packs, slot, chunk->pack, 0, err);
	if (rc < 0)
		return rc == -ENOMEM ? rc : -EIO;
	int result = read_row(slot->db, chunk->pack_offset, stored);
	if (result != SQLITE_OK)
		return error_say(err, EIO, "%s: read at offset %" PRId64 ": %s",
		                 path_of(packs, chunk->pack, "").text, chunk->pack_offset,
		                 sqlite3_errstr(result));
	*out_stored = TAKE(stored);
	return 0;
}
