#include "fs/store/reader_pool.h"

#include <stdlib.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/store/internal.h"

enum {
	IDLE_MAX = 12
};

/* Opening a reader costs as much as a hundred queries. So with IDLE_MAX readers in use, a thread
 * first waits this long for one to be released. It doesn't wait for ever, since their users may be
 * waiting for it. */
#define RETURN_TIMEOUT (50 * MILLISECOND)

struct reader_pool {
	const char *db_path;
	MUTEX(RANK_READER_POOL) lock;
	pthread_cond_t returned;
	struct list idle;
	size_t idle_count;
	_Atomic size_t count; /* in use or idle */
};

static void store_reader_free(struct store_reader *reader)
{
	reader->pool->count--;
	db_close(reader->db);
	ZSTD_freeCCtx(reader->compressor);
	ZSTD_freeDCtx(reader->decompressor);
	free(reader);
}

static int store_reader_new(struct reader_pool *pool, struct store_reader **out_reader,
                            struct error *err)
{
	struct store_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_oom(err);
	list_init(&reader->link);
	reader->pool = pool;
	pool->count++;
	reader->compressor = ZSTD_createCCtx();
	reader->decompressor = ZSTD_createDCtx();
	if (!reader->compressor || !reader->decompressor) {
		store_reader_free(reader);
		return error_oom(err);
	}
	int rc = db_open(pool->db_path, SQLITE_OPEN_READONLY,
	                 "PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY", &reader->db, err);
	if (rc < 0) {
		store_reader_free(reader);
		return rc;
	}
	*out_reader = reader;
	return 0;
}

struct reader_pool *reader_pool_new(const char *db_path)
{
	struct reader_pool *pool = calloc(1, sizeof(*pool));
	if (pool) {
		pool->db_path = db_path;
		list_init(&pool->idle);
	}
	return pool;
}

void reader_pool_drop_idle(struct reader_pool *pool)
{
	HOLD(&pool->lock);
	for (struct list *link; (link = list_pop(&pool->idle));)
		store_reader_free(CONTAINER_OF(link, struct store_reader, link));
	pool->idle_count = 0;
}

void reader_pool_free(struct reader_pool *pool)
{
	if (pool)
		reader_pool_drop_idle(pool);
	free(pool);
}

/* Takes the reader that was released last, whose caches are warmest. */
static struct store_reader *take_idle(struct reader_pool *pool)
{
	HOLD(&pool->lock);
	int64_t deadline = clock_steady() + RETURN_TIMEOUT;
	while (pool->idle_count == 0 && pool->count >= IDLE_MAX &&
	       cond_wait_until(&pool->returned, &pool->lock, deadline))
		continue;
	if (pool->idle_count == 0)
		return NULL;
	struct list *link = pool->idle.prev;
	list_remove(link);
	pool->idle_count--;
	return CONTAINER_OF(link, struct store_reader, link);
}

static bool keep_idle(struct store_reader *reader)
{
	struct reader_pool *pool = reader->pool;
	HOLD(&pool->lock);
	if (pool->idle_count == IDLE_MAX)
		return false;
	list_push(&pool->idle, &reader->link);
	pool->idle_count++;
	pthread_cond_signal(&pool->returned);
	return true;
}

int store_reader_acquire(struct store *store, struct store_reader **out_reader, struct error *err)
{
	struct store_reader *reader = take_idle(store->reader_pool);
	if (!reader)
		return store_reader_new(store->reader_pool, out_reader, err);
	*out_reader = reader;
	return 0;
}

void store_reader_release(struct store_reader **reader)
{
	if (*reader && !keep_idle(*reader))
		store_reader_free(*reader);
	*reader = NULL;
}

int store_query_first(struct store *store, struct store_query *query, const char *sql,
                      const struct db_value *args, struct error *err)
{
	int rc = store_reader_acquire(store, &query->reader, err);
	return rc ?: db_first(query->reader->db, sql, args, &query->row, err);
}

void store_query_end(struct store_query *query)
{
	db_reset(&query->row);
	store_reader_release(&query->reader);
}

int rows_collect(struct store *store, const char *sql, const struct db_value *args,
                 struct buffer *out_ids, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	int rc = store_query_first(store, &query, sql, args, err);
	for (; rc > 0; rc = db_next(query.row, err))
		buffer_append(out_ids, &(int64_t){ sqlite3_column_int64(query.row, 0) },
		              sizeof(int64_t));
	if (rc < 0)
		return rc;
	return out_ids->failed ? error_oom(err) : 0;
}
