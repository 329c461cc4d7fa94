#include "fs/store/reader_pool.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/store/internal.h"

enum {
	IDLE_MAX = 12
};

/* To open one costs a hundred queries. So with that many lent, a thread first waits for one to come
 * back. Not for ever, since a borrower may be waiting for us. */
#define RETURN_PATIENCE (50 * MILLISECOND)

struct workbenches {
	const char *db_path;
	pthread_mutex_t lock;
	pthread_cond_t returned;
	struct list idle;
	size_t idle_count;
	_Atomic size_t count; /* lent or idle */
};

static void workbench_free(struct workbench *bench)
{
	bench->pool->count--;
	db_close(bench->db);
	ZSTD_freeCCtx(bench->compressor);
	ZSTD_freeDCtx(bench->decompressor);
	free(bench);
}

static int workbench_new(struct workbenches *pool, struct workbench **out_bench, struct error *err)
{
	struct workbench *bench = calloc(1, sizeof(*bench));
	if (!bench)
		return error_oom(err);
	list_init(&bench->link);
	bench->pool = pool;
	pool->count++;
	bench->compressor = ZSTD_createCCtx();
	bench->decompressor = ZSTD_createDCtx();
	int rc = !bench->compressor || !bench->decompressor
	                 ? error_oom(err)
	                 : db_open(pool->db_path, SQLITE_OPEN_READONLY,
	                           "PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY",
	                           &bench->db, err);
	if (rc < 0) {
		workbench_free(bench);
		return rc;
	}
	*out_bench = bench;
	return 0;
}

struct workbenches *workbenches_new(const char *db_path)
{
	struct workbenches *pool = calloc(1, sizeof(*pool));
	if (pool) {
		pool->db_path = db_path;
		list_init(&pool->idle);
	}
	return pool;
}

void workbenches_drop_idle(struct workbenches *pool)
{
	HOLD(&pool->lock);
	for (struct list *link; (link = list_pop(&pool->idle));)
		workbench_free(CONTAINER_OF(link, struct workbench, link));
	pool->idle_count = 0;
}

void workbenches_free(struct workbenches *pool)
{
	if (pool)
		workbenches_drop_idle(pool);
	free(pool);
}

/* The one returned last, whose caches are warmest. */
static struct workbench *take_idle(struct workbenches *pool)
{
	HOLD(&pool->lock);
	int64_t deadline = clock_steady() + RETURN_PATIENCE;
	while (pool->idle_count == 0 && pool->count >= IDLE_MAX &&
	       cond_wait_until(&pool->returned, &pool->lock, deadline))
		continue;
	if (pool->idle_count == 0)
		return NULL;
	struct list *link = pool->idle.prev;
	list_remove(link);
	pool->idle_count--;
	return CONTAINER_OF(link, struct workbench, link);
}

static bool keep_idle(struct workbench *bench)
{
	struct workbenches *pool = bench->pool;
	HOLD(&pool->lock);
	if (pool->idle_count == IDLE_MAX)
		return false;
	list_push(&pool->idle, &bench->link);
	pool->idle_count++;
	pthread_cond_signal(&pool->returned);
	return true;
}

int workbench_borrow(struct store *store, struct workbench **out_bench, struct error *err)
{
	struct workbench *bench = take_idle(store->workbenches);
	if (!bench)
		return workbench_new(store->workbenches, out_bench, err);
	*out_bench = bench;
	return 0;
}

void workbench_return(struct workbench **bench)
{
	if (*bench && !keep_idle(*bench))
		workbench_free(*bench);
	*bench = NULL;
}

int query_first(struct store *store, struct query *query, const char *sql,
                const struct db_value *args, struct error *err)
{
	return workbench_borrow(store, &query->bench, err)
	               ?: db_first(query->bench->db, sql, args, &query->row, err);
}

void query_end(struct query *query)
{
	db_reset(&query->row);
	workbench_return(&query->bench);
}
