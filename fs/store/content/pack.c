#include "fs/store/content/pack.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/store/capacity.h"
#include "fs/store/db.h"

/* Write-back starts after this many bytes. The disk then works while we fill pages, and the
 * commit's sync has little left to wait for. */
#define WRITE_BACK_EVERY ((int64_t)(2 * MIB))

/* An append of this size is dropped from the page cache. */
#define BULK_FROM (4 * MIB)

/* How many packs are kept open. Pack n uses slot n % SLOTS. */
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

struct pack_slot {
	FAIR_MUTEX(RANK_PACKS) lock;
	int64_t pack;
	struct db *db;
};

struct packs {
	char *path;
	struct capacity *capacity;
	struct pack_slot slots[SLOTS];

	/* Only the holder of the packer's append lock uses the fields below. */
	int64_t newest;
	int64_t newest_file_bytes;
};

struct pack_append {
	const struct buffer *stored;
	int64_t offset;
	int fd; /* of the pack, only to advise the kernel */
	bool is_bulk;
};

struct pack_path {
	char text[PATH_MAX];
};

static struct pack_path path_of(const struct packs *packs, int64_t pack, const char *suffix)
{
	struct pack_path path;
	(void)snprintf(path.text, sizeof(path.text), "%s/" PACK_NAME "%s", packs->path, pack,
	               suffix);
	return path;
}

static int64_t file_bytes(const struct packs *packs, int64_t pack)
{
	struct stat file;
	return stat(path_of(packs, pack, "").text, &file) == 0 ? file.st_size : 0;
}

/* A journal with anything in it must stay: the next open undoes a cut-off append with it. */
static void close_slot(struct packs *packs, struct pack_slot *slot)
{
	if (!slot->db)
		return;
	db_close(TAKE(slot->db));
	struct pack_path journal = path_of(packs, slot->pack, "-journal");
	struct stat file;
	if (stat(journal.text, &file) == 0 && file.st_size == 0)
		unlink(journal.text);
}

static int open_slot(struct packs *packs, struct pack_slot *slot, int64_t pack, int flags,
                     struct error *err)
{
	ASSERT_HELD(&slot->lock);
	if (slot->db && slot->pack == pack)
		return 0;
	close_slot(packs, slot);
	slot->pack = pack;
	return db_open(path_of(packs, pack, "").text, SQLITE_OPEN_READWRITE | flags, pack_setup,
	               &slot->db, err);
}

int packs_list(struct packs *packs, struct buffer *out_files, struct error *err)
{
	DIR *dir = opendir(packs->path);
	if (!dir)
		return error_set(err, errno, "open '%s'", packs->path);
	for (struct dirent *entry; (entry = readdir(dir));) {
		char *suffix;
		int64_t id = strtoll(entry->d_name, &suffix, 10);
		if (id > 0 && strcmp(suffix, ".db") == 0)
			buffer_append(out_files, &(struct pack_file){ id, file_bytes(packs, id) },
			              sizeof(struct pack_file));
	}
	closedir(dir);
	return out_files->failed ? error_oom(err) : 0;
}

static int scan_directory(struct packs *packs, struct error *err)
{
	AUTO_BUFFER struct buffer files = { 0 };
	int64_t total = 0;
	int rc = packs_list(packs, &files, err);
	BUFFER_EACH (struct pack_file, file, &files) {
		total += file->bytes;
		packs->newest = MAX(packs->newest, file->id);
	}
	capacity_add_pack_bytes(packs->capacity, total);
	return rc;
}

/* The directory is made once in a store's life, so this also makes the store's own name durable. */
static int make_directory(const char *path, struct error *err)
{
	if (mkdir(path, 0700) < 0)
		return errno == EEXIST ? 0 : error_set(err, errno, "make directory '%s'", path);
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int store = openat(fd, "..", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int parent = openat(fd, "../..", O_RDONLY | O_CLOEXEC);
	if (fsync(store) < 0 || (parent >= 0 && fsync(parent) < 0))
		return error_set(err, errno, "sync the directories above '%s'", path);
	return 0;
}

int packs_open(const char *store_path, int64_t last_indexed, struct capacity *capacity,
               struct packs **out_packs, struct error *err)
{
	AUTO_FREE struct packs *packs = calloc(1, sizeof(*packs));
	if (!packs || asprintf(&packs->path, "%s/packs", store_path) < 0)
		return error_oom(err);
	packs->capacity = capacity;
	packs->newest = last_indexed;
	int rc = make_directory(packs->path, err) ?: scan_directory(packs, err);
	if (rc < 0) {
		free(packs->path);
		return rc;
	}
	packs->newest_file_bytes = file_bytes(packs, packs->newest);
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
	struct pack_append *append = context;
	int rc = db_run(db,
	                "CREATE TABLE IF NOT EXISTS chunk"
	                " (offset INTEGER PRIMARY KEY, data BLOB NOT NULL)",
	                NULL, err);
	if (rc < 0)
		return rc;
	rc = db_integer(db, "SELECT offset + length(data) FROM chunk ORDER BY offset DESC LIMIT 1",
	                NULL, &append->offset, err);
	if (rc < 0)
		return rc;
	int64_t offset = append->offset, started = offset;
	BUFFER_EACH (struct bytes *, stored, append->stored) {
		rc = db_run(db, "INSERT INTO chunk VALUES (?, ?)",
		            DB_ARGS(db_int(offset), db_bytes((*stored)->data, (*stored)->size)),
		            err);
		if (rc < 0)
			return rc;
		offset += (int64_t)(*stored)->size;
		if (offset - started >= WRITE_BACK_EVERY) {
			sync_file_range(append->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
			started = offset;
		}
	}
	return 0;
}

static int append_to_newest(struct packs *packs, struct pack_append *append, struct error *err)
{
	struct pack_slot *slot = &packs->slots[packs->newest % SLOTS];
	HOLD_FAIR(&slot->lock);
	int rc = open_slot(packs, slot, packs->newest, SQLITE_OPEN_CREATE, err);
	/* Closing `fd` drops SQLite's locks on the file, of which there are none by then. */
	AUTO_CLOSE int fd = append->fd =
		open(path_of(packs, packs->newest, "").text, O_RDONLY | O_CLOEXEC);
	if (rc == 0)
		rc = db_transaction(slot->db, insert_chunks, append, err);
	if (rc < 0)
		close_slot(packs, slot);
	/* Opening the pack again undoes the partial write, whose room the next try needs. */
	if (rc == -ENOSPC)
		IGNORE_RESULT(open_slot(packs, slot, packs->newest, 0, NULL));
	/* The kernel caches these bytes as pages of the mount too. A stream would fill memory
	 * twice. */
	if (rc == 0 && append->is_bulk)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);

	int64_t size = file_bytes(packs, packs->newest);
	capacity_add_pack_bytes(packs->capacity, size - packs->newest_file_bytes);
	packs->newest_file_bytes = size;
	return rc;
}

void packs_end_appending(struct packs *packs, int64_t pack)
{
	if (pack == packs->newest) {
		packs->newest++;
		packs->newest_file_bytes = 0;
	}
}

int packs_append(struct packs *packs, const struct buffer *stored, int64_t *out_pack,
                 int64_t *out_offset, struct error *err)
{
	uint64_t adding = 0;
	BUFFER_EACH (struct bytes *, chunk, stored)
		adding += (*chunk)->size;
	if (packs->newest_file_bytes > 0 &&
	    (uint64_t)packs->newest_file_bytes + adding > capacity_pack_max(packs->capacity))
		packs_end_appending(packs, packs->newest);
	struct pack_append append = { .stored = stored, .is_bulk = adding >= BULK_FROM };
	int rc = append_to_newest(packs, &append, err);
	/* One damaged file mustn't stop the store. */
	if (rc == -EIO && packs->newest_file_bytes > 0)
		packs_end_appending(packs, packs->newest);
	if (rc < 0)
		return rc;
	*out_pack = packs->newest;
	*out_offset = append.offset;
	return 0;
}

/* Reads straight into our buffer, where a SELECT would first gather the pages in one of SQLite's.
 */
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
	struct pack_slot *slot = &packs->slots[(uint64_t)chunk->pack % SLOTS];
	HOLD_FAIR(&slot->lock);
	int rc = open_slot(packs, slot, chunk->pack, 0, err);
	if (rc < 0)
		return rc == -ENOMEM ? rc : -EIO;
	int result = read_row(slot->db, chunk->pack_offset, stored);
	if (result != SQLITE_OK)
		return error_msg(err, EIO, "%s: read at offset %" PRId64 ": %s",
		                 path_of(packs, chunk->pack, "").text, chunk->pack_offset,
		                 sqlite3_errstr(result));
	*out_stored = TAKE(stored);
	return 0;
}

void packs_drop_caches(struct packs *packs)
{
	for (struct pack_slot *slot = packs->slots; slot < packs->slots + SLOTS; slot++) {
		HOLD_FAIR(&slot->lock);
		close_slot(packs, slot);
	}
}

/* Opening the pack as a database first undoes an append that a crash cut off. A damaged pack is
 * given as it is, since the rest of the store is then all the more worth copying. */
int packs_open_file(struct packs *packs, int64_t pack, int *out_fd, struct error *err)
{
	struct pack_slot *slot = &packs->slots[pack % SLOTS];
	HOLD_FAIR(&slot->lock);
	int rc = open_slot(packs, slot, pack, 0, err);
	if (rc < 0 && rc != -EIO)
		return rc == -ENOENT ? error_wrap(err, rc, PACK_DAMAGED) : rc;
	*out_fd = open(path_of(packs, pack, "").text, O_RDONLY | O_CLOEXEC);
	return *out_fd < 0 ? error_set(err, errno, "open '%s'", path_of(packs, pack, "").text) : 0;
}

/* The journal is removed first, or a later pack with this number could take it for its own. */
int packs_remove(struct packs *packs, int64_t pack, struct error *err)
{
	struct pack_slot *slot = &packs->slots[pack % SLOTS];
	HOLD_FAIR(&slot->lock);
	if (slot->pack == pack)
		close_slot(packs, slot);
	int64_t size = file_bytes(packs, pack);
	unlink(path_of(packs, pack, "-journal").text);
	if (unlink(path_of(packs, pack, "").text) < 0)
		return error_set(err, errno, "remove '%s'", path_of(packs, pack, "").text);
	capacity_add_pack_bytes(packs->capacity, -size);
	return 0;
}
