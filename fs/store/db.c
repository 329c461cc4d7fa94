#include "fs/store/db.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/map.h"

enum {
	/* Our own connections never wait for each other; this is for another program's. */
	BUSY_MILLISECONDS = 3000,
	/* Short, since every fsync waits during a checkpoint. */
	CHECKPOINT_MILLISECONDS = 50,
};

struct db {
	sqlite3 *handle;
	struct map statements;
	bool skips_syncs; /* db_transaction_unsynced() has yet to turn them on again */
};

struct db_statement {
	struct map_link link;
	sqlite3_stmt *prepared;
};

static int errno_of(sqlite3 *handle, int result)
{
	/* SQLite forgets the errno of a commit's sync, which was the last call to fail. */
	int cause = errno;
	if (sqlite3_extended_errcode(handle) != SQLITE_IOERR_FSYNC)
		cause = sqlite3_system_errno(handle);
	switch (result & 0xff) {
	case SQLITE_FULL:
		return ENOSPC;
	case SQLITE_NOMEM:
		return ENOMEM;
	case SQLITE_BUSY:
		return EBUSY;
	case SQLITE_READONLY:
		return EROFS;
	case SQLITE_CANTOPEN:
		return cause ? cause : EIO;
	case SQLITE_IOERR:
		/* SQLite keeps no errno when it can't extend the log's index. */
		if (sqlite3_extended_errcode(handle) == SQLITE_IOERR_SHMSIZE)
			return ENOSPC;
		return cause == ENOSPC || cause == EDQUOT || cause == EFBIG ? ENOSPC : EIO;
	default:
		return EIO;
	}
}

static int fail(sqlite3 *handle, int result, struct error *err)
{
	int code = errno_of(handle, result);
	return error_msg(err, code, "%s: %s", sqlite3_db_filename(handle, "main"),
	                 code == ENOSPC ? "the disk is full" : sqlite3_errmsg(handle));
}

struct db_value db_text(const char *text)
{
	return (struct db_value){ text ? DB_TEXT : DB_NULL, text ? (int64_t)strlen(text) : 0,
		                  text };
}

struct db_value db_name(const char *name)
{
	return db_bytes(name, name ? strlen(name) : 0);
}

/* SQLite's count of its memory takes one lock for all threads at each allocation. */
__attribute__((constructor)) static void stop_counting_memory(void)
{
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

int db_open(const char *path, int flags, const char *setup, struct db **out_db, struct error *err)
{
	struct db *db = calloc(1, sizeof(*db));
	if (!db)
		return error_oom(err);
	int rc = 0;
	int result = sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL);
	if (result != SQLITE_OK) {
		rc = error_set(err, errno_of(db->handle, result), "open '%s'", path);
	} else {
		sqlite3_busy_timeout(db->handle, BUSY_MILLISECONDS);
		rc = db_script(db, setup, err);
	}
	if (rc < 0) {
		db_close(db);
		return rc;
	}
	*out_db = db;
	return 0;
}

static void end_statement(struct map_link *link)
{
	sqlite3_finalize(CONTAINER_OF(link, struct db_statement, link)->prepared);
	free(link);
}

void db_close(struct db *db)
{
	if (!db)
		return;
	map_drain(&db->statements, end_statement);
	sqlite3_close(db->handle);
	free(db);
}

sqlite3 *db_handle(struct db *db)
{
	return db->handle;
}

int db_script(struct db *db, const char *script, struct error *err)
{
	int result = sqlite3_exec(db->handle, script, NULL, NULL, NULL);
	return result == SQLITE_OK ? 0 : fail(db->handle, result, err);
}

static int prepare(struct db *db, const char *sql, sqlite3_stmt **out_prepared, struct error *err)
{
	struct map_link *link = map_find(&db->statements, (uintptr_t)sql);
	if (!link) {
		AUTO_FREE struct db_statement *fresh = malloc(sizeof(*fresh));
		if (!fresh)
			return error_oom(err);
		int result = sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
		                                &fresh->prepared, NULL);
		if (result != SQLITE_OK)
			return fail(db->handle, result, err);
		link = &TAKE(fresh)->link;
		map_add(&db->statements, link, (uintptr_t)sql);
	}
	*out_prepared = CONTAINER_OF(link, struct db_statement, link)->prepared;
	return 0;
}

static int bind_value(sqlite3_stmt *statement, int at, const struct db_value *value)
{
	switch (value->type) {
	case DB_INTEGER:
		return sqlite3_bind_int64(statement, at, value->number);
	case DB_TEXT:
		return sqlite3_bind_text(statement, at, value->bytes, (int)value->number, NULL);
	case DB_BYTES:
		return sqlite3_bind_blob(statement, at, value->bytes, (int)value->number, NULL);
	default:
		return sqlite3_bind_null(statement, at);
	}
}

int db_first(struct db *db, const char *sql, const struct db_value *args, sqlite3_stmt **out_row,
             struct error *err)
{
	int rc = prepare(db, sql, out_row, err);
	if (rc < 0)
		return rc;
	for (int i = 0; args && args[i].type != DB_END; i++) {
		int result = bind_value(*out_row, i + 1, &args[i]);
		if (result != SQLITE_OK)
			return fail(db->handle, result, err);
	}
	return db_next(*out_row, err);
}

int db_next(sqlite3_stmt *row, struct error *err)
{
	int result = sqlite3_step(row);
	if (result == SQLITE_ROW || result == SQLITE_DONE)
		return result == SQLITE_ROW;
	return fail(sqlite3_db_handle(row), result, err);
}

int db_run(struct db *db, const char *sql, const struct db_value *args, struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db, sql, args, &row, err);
	while (rc > 0)
		rc = db_next(row, err);
	return rc;
}

int db_integer(struct db *db, const char *sql, const struct db_value *args, int64_t *out_number,
               struct error *err)
{
	AUTO_RESET sqlite3_stmt *row = NULL;
	int rc = db_first(db, sql, args, &row, err);
	if (rc < 0)
		return rc;
	*out_number = rc > 0 ? sqlite3_column_int64(row, 0) : 0;
	return 0;
}

/* SQLite ends a transaction by itself after some failures, and not after others. */
void db_roll_back(struct db *db)
{
	if (!sqlite3_get_autocommit(db->handle))
		sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
}

static int resume_syncs(struct db *db, struct error *err)
{
	int rc = db->skips_syncs ? db_script(db, "PRAGMA synchronous = FULL", err) : 0;
	db->skips_syncs = rc < 0;
	return rc;
}

int db_transaction(struct db *db, db_work *body, void *context, struct error *err)
{
	int rc = resume_syncs(db, err) ?: db_run(db, "BEGIN IMMEDIATE", NULL, err);
	rc = rc ?: body(db, context, err);
	rc = rc ?: db_run(db, "COMMIT", NULL, err);
	if (rc < 0)
		db_roll_back(db);
	return rc;
}

int db_checkpoint(struct db *db, struct error *err)
{
	sqlite3_busy_timeout(db->handle, CHECKPOINT_MILLISECONDS);
	int result = sqlite3_wal_checkpoint_v2(db->handle, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL,
	                                       NULL);
	int rc = result == SQLITE_OK ? 0 : fail(db->handle, result, err);
	sqlite3_busy_timeout(db->handle, BUSY_MILLISECONDS);
	return rc;
}

int db_transaction_unsynced(struct db *db, db_work *body, void *context, struct error *err)
{
	int rc = resume_syncs(db, err) ?: db_script(db, "PRAGMA synchronous = NORMAL", err);
	rc = rc ?: db_transaction(db, body, context, err);
	db->skips_syncs = true;
	IGNORE_RESULT(resume_syncs(db, NULL));
	return rc;
}

/* SQLite takes the hint only with a chunk size, to which it also rounds the file. */
void db_preallocate(struct db *db, int64_t bytes)
{
	sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){ 4096 });
	sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_SIZE_HINT, &(sqlite3_int64){ bytes });
}
