/* store_backup(): a copy of the store as of one commit, read straight from the store's files so
 * that it needs no free disk space. */
#include <inttypes.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/store/committer.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/pack.h"
#include "fs/store/gc/gc.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

/* SQLite reads no more at once than its largest page. */
enum {
	BLOCK_BYTES = 65536,
	FREEZE_TRIES = 200
};

struct backup {
	struct store *store;
	const struct backup_sink *sink;
	const struct progress *progress;
	struct db *reader;
	uint64_t done, total;
	char block[BLOCK_BYTES];
};

/* Once the log is empty the file is the whole database, and no checkpoint may change the file while
 * a read transaction that began then is open. This runs on the committer's thread, so no commit
 * comes between the two steps. */
static int freeze_file(struct db *writer, void *reader, struct error *err)
{
	return db_checkpoint(writer, err) ?: db_script(reader, "BEGIN; SELECT 1 FROM tenant", err);
}

static int freeze(struct backup *backup, struct error *err)
{
	for (int tries = 0; tries < FREEZE_TRIES; tries++) {
		int rc = progress_report(backup->progress, "waiting for readers", 0, 0, err);
		if (rc == 0)
			rc = committer_run(backup->store->committer, freeze_file, backup->reader,
			                   err);
		if (rc != -EBUSY)
			return rc;
	}
	return error_msg(
		err, EBUSY,
		"a reader has kept a transaction open on jobs.db: try again when it has ended");
}

static int write_block(struct backup *backup, size_t size, struct error *err)
{
	backup->done += size;
	int rc = backup->sink->write(backup->sink->context, backup->block, size, err);
	if (rc != 0)
		return rc;
	return progress_report(backup->progress, "copying", backup->done,
	                       MAX(backup->done, backup->total), err);
}

/* Reads through SQLite's own descriptor, since closing another would drop this process's locks. */
static int copy_database(struct backup *backup, struct error *err)
{
	sqlite3_file *file = NULL;
	sqlite3_int64 size = 0;
	sqlite3_file_control(db_handle(backup->reader), "main", SQLITE_FCNTL_FILE_POINTER, &file);
	if (!file || file->pMethods->xFileSize(file, &size) != SQLITE_OK)
		return error_set(err, EIO, "read '%s'", backup->store->db_path);
	int rc = backup->sink->begin(backup->sink->context, "jobs.db", (uint64_t)size, err);
	for (int64_t offset = 0; rc == 0 && offset < size; offset += BLOCK_BYTES) {
		int part = (int)MIN(size - offset, BLOCK_BYTES);
		if (file->pMethods->xRead(file, backup->block, part, offset) != SQLITE_OK)
			return error_set(err, EIO, "read '%s'", backup->store->db_path);
		rc = write_block(backup, (size_t)part, err);
	}
	return rc;
}

static int list_packs(struct backup *backup, struct buffer *out_packs, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(backup->reader, "SELECT id FROM pack WHERE live_bytes > 0 ORDER BY id",
	                  NULL, &row, err);
	for (; rc > 0; rc = db_next(row, err))
		buffer_append(out_packs, &(int64_t){ sqlite3_column_int64(row, 0) },
		              sizeof(int64_t));
	if (rc < 0)
		return rc;
	return out_packs->failed ? error_oom(err) : 0;
}

static int copy_pack(struct backup *backup, int64_t pack, struct error *err)
{
	AUTO_CLOSE int fd = -1;
	struct stat file;
	char name[64];
	(void)snprintf(name, sizeof(name), "packs/" PACK_NAME, pack);
	packer_close_pack(backup->store->packer, pack);
	int rc = packs_open_file(backup->store->packs, pack, &fd, err);
	if (rc < 0 || fstat(fd, &file) < 0)
		return rc ?: error_set(err, errno, "read '%s'", name);
	rc = backup->sink->begin(backup->sink->context, name, (uint64_t)file.st_size, err);
	for (ssize_t got = 0, left = file.st_size; rc == 0 && left > 0; left -= got) {
		got = read(fd, backup->block, (size_t)MIN(left, BLOCK_BYTES));
		if (got <= 0)
			return error_set(err, got ? errno : EIO, "read '%s'", name);
		rc = write_block(backup, (size_t)got, err);
	}
	return rc;
}

int store_needs_bucket(struct store *store, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	return store_query_first(
		store, &query,
		"SELECT 1 FROM remote_place p CROSS JOIN chunk c ON c.id = p.chunk "
		"WHERE refs > 0 AND NOT " CHUNK_IS_LOCAL,
		NULL, err);
}

int store_backup(struct store *store, const struct backup_sink *sink,
                 const struct progress *progress, struct error *err)
{
	AUTO_STORE_READER struct store_reader *db_reader = NULL;
	AUTO_BUFFER struct buffer packs = { 0 };
	int rc = store_sync(store, err) ?: store_reader_acquire(store, &db_reader, err);
	if (rc != 0)
		return rc;
	struct backup backup = { store, sink, progress, db_reader->db,
		                 .total = store_usage(store).bytes };
	collector_pause(store->collector);
	rc = freeze(&backup, err) ?: list_packs(&backup, &packs, err);
	size_t count = BUFFER_COUNT(&packs, int64_t);
	collector_resume_above(store->collector,
	                       count > 0 ? BUFFER_ITEMS(&packs, int64_t)[count - 1] : 0);

	/* If a full disk refuses the renewal, the next start does it. */
	IGNORE_RESULT(committer_run(store->committer, instance_renew, store, NULL));
	rc = rc ?: copy_database(&backup, err);
	db_roll_back(db_reader->db);
	BUFFER_EACH (int64_t, pack, &packs)
		rc = rc ?: copy_pack(&backup, *pack, err);
	collector_end_backup(store->collector);
	return rc;
}
