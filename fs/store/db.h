/* db.h - one SQLite connection, with our errors and statements that are prepared once.
 *
 * Ownership: db_open() hands you the connection and db_close() ends it; NULL is fine. A statement
 *            stays the connection's: declare it AUTO_RESET, and be done with it before asking for
 *            the same SQL again. Bound text and blobs are borrowed until then.
 * Locking:   one thread at a time.
 */
#pragma once

#include <sqlite3.h>

#include "fs/base/error.h"

struct db;

struct db_value {
	enum {
		DB_END,
		DB_NULL,
		DB_INTEGER,
		DB_TEXT,
		DB_BYTES
	} type;
	int64_t number; /* the integer, or the size of the bytes */
	const void *bytes;
};

#define DB_ARGS(...) ((const struct db_value[]){ __VA_ARGS__, { DB_END } })

static inline struct db_value db_int(int64_t number)
{
	return (struct db_value){ DB_INTEGER, number, NULL };
}

static inline struct db_value db_count(uint64_t number)
{
	return db_int((int64_t)number);
}

/* Binds a row id, where 0 stands for NULL. */
static inline struct db_value db_id(int64_t id)
{
	return (struct db_value){ id ? DB_INTEGER : DB_NULL, id, NULL };
}

/* db_bytes(), db_text() and db_name() bind a NULL pointer as SQL's NULL. */
static inline struct db_value db_bytes(const void *bytes, size_t size)
{
	return (struct db_value){ bytes ? DB_BYTES : DB_NULL, (int64_t)size, bytes };
}

struct db_value db_text(const char *text);
struct db_value db_name(const char *name); /* as bytes, since names needn't be UTF-8 */

/* `setup` is a script that is run at once, such as pragmas. */
MUST_CHECK int db_open(const char *path, int flags, const char *setup, struct db **out_db,
                       struct error *err);
void db_close(struct db *db);
sqlite3 *db_handle(struct db *db);

/* Runs any number of statements that take no arguments. */
MUST_CHECK int db_script(struct db *db, const char *script, struct error *err);

/* In the functions below, `sql` must be a string literal, since its address is the key of the
 * prepared statement. `args` is from DB_ARGS(), or NULL. */

/* Runs a statement and ignores its rows. */
MUST_CHECK int db_run(struct db *db, const char *sql, const struct db_value *args,
                      struct error *err);

/* db_first() and db_next() return 1 with a row to read from the statement, and 0 for none. */
MUST_CHECK int db_first(struct db *db, const char *sql, const struct db_value *args,
                        sqlite3_stmt **out_row, struct error *err);
MUST_CHECK int db_next(sqlite3_stmt *row, struct error *err);

/* Gives the first column of the first row, or 0 if there is no row. */
MUST_CHECK int db_integer(struct db *db, const char *sql, const struct db_value *args,
                          int64_t *out_number, struct error *err);

typedef int db_work(struct db *db, void *context, struct error *err);

/* Runs `body` in a write transaction, which commits if it returns 0 and is undone otherwise. */
MUST_CHECK int db_transaction(struct db *db, db_work *body, void *context, struct error *err);

/* As db_transaction(), but it doesn't wait for the disk. It is for a connection with a log and
 * `synchronous = FULL`. A power cut may undo the transaction, until
 * a later one has committed. */
MUST_CHECK int db_transaction_unsynced(struct db *db, db_work *body, void *context,
                                       struct error *err);

/* Ends the transaction, if there is one, without committing it. */
void db_roll_back(struct db *db);

/* Preallocates `bytes` for the file, so that the log can be moved into it even when something else
 * has filled the disk. A failure is ignored, being no worse than not asking. */
void db_preallocate(struct db *db, int64_t bytes);

/* Moves the log into the file and empties it. -EBUSY if a reader is in the way for a moment. */
MUST_CHECK int db_checkpoint(struct db *db, struct error *err);

static inline const char *db_column_text(sqlite3_stmt *row, int column)
{
	return (const char *)sqlite3_column_text(row, column);
}

static inline uint64_t db_column_count(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}

static inline void db_reset(sqlite3_stmt **row)
{
	sqlite3_reset(*row);
}

#define AUTO_RESET CLEANUP(db_reset)
