/* reader_pool.h - what a thread needs to read the store: a connection and zstd's contexts.
 *
 * Readers are costly to make and needed only for a moment, so threads share a pool of them.
 *
 * Locking:   any thread may acquire a reader, which is that thread's alone until it is released.
 */
#pragma once

#include <zstd.h>

#include "fs/base/buffer.h"
#include "fs/base/list.h"
#include "fs/store/db.h"

struct store;
struct reader_pool;

struct store_reader {
	struct db *db; /* read-only; each statement sees the last commit */
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	bool last_was_random; /* the last chunk that it tried to compress didn't shrink */
	struct reader_pool *pool;
	struct list link;
};

/* Borrows `db_path`. NULL for no memory. */
struct reader_pool *reader_pool_new(const char *db_path);
void reader_pool_drop_idle(struct reader_pool *pool);
void reader_pool_free(struct reader_pool *pool);

MUST_CHECK int store_reader_acquire(struct store *store, struct store_reader **out_reader,
                                    struct error *err);
void store_reader_release(struct store_reader **reader);

/* Declare the reader before the statements that use it, so that they are reset first. */
#define AUTO_STORE_READER CLEANUP(store_reader_release)

/* One statement on a reader of its own. Start it zeroed. */
struct store_query {
	struct store_reader *reader;
	sqlite3_stmt *row;
};

/* Acquires a reader for the query, and then works as db_first(). */
MUST_CHECK int store_query_first(struct store *store, struct store_query *query, const char *sql,
                                 const struct db_value *args, struct error *err);
void store_query_end(struct store_query *query);

#define AUTO_QUERY CLEANUP(store_query_end)

/* Appends the first column of each row, as int64_t. */
MUST_CHECK int rows_collect(struct store *store, const char *sql, const struct db_value *args,
                            struct buffer *out_ids, struct error *err);
