/* reader_pool.h - what a thread borrows to read the store: a connection and zstd's contexts.
 *
 * They are costly to make and needed only for a moment, so threads share a pool of them.
 * Locking: any thread may borrow; a workbench is its borrower's alone until it is returned.
 */
#pragma once

#include <zstd.h>

#include "fs/base/list.h"
#include "fs/store/db.h"

struct store;
struct workbenches;

struct workbench {
	struct db *db; /* read-only; each statement sees the last commit */
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	bool last_was_random; /* the chunk that it last tried to compress */
	struct workbenches *pool;
	struct list link;
};

/* Borrows `db_path`. NULL for no memory. */
struct workbenches *workbenches_new(const char *db_path);
void workbenches_drop_idle(struct workbenches *pool);
void workbenches_free(struct workbenches *pool);

MUST_CHECK int workbench_borrow(struct store *store, struct workbench **out_bench,
                                struct error *err);
void workbench_return(struct workbench **bench);

/* Declare it before the statements that use it, so that they are reset first. */
#define AUTO_RETURN CLEANUP(workbench_return)

/* One statement on a workbench of its own. Start it zeroed. */
struct query {
	struct workbench *bench;
	sqlite3_stmt *row;
};

/* As db_first(). */
MUST_CHECK int query_first(struct store *store, struct query *query, const char *sql,
                           const struct db_value *args, struct error *err);
void query_end(struct query *query);

#define AUTO_QUERY CLEANUP(query_end)
