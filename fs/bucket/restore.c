/* Restoring: fetching chunks and storing them locally again, for what must be whole without the
 * bucket. */
#include "fs/base/parallel.h"
#include "fs/base/units.h"
#include "fs/bucket/internal.h"
#include "fs/bucket/periodic_task.h"
#include "fs/bucket/reachable.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/pack.h"
#include "fs/store/content/staging.h"
#include "fs/store/gc/gc.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

enum {
	/* In one batch: 8 MiB on average, and 24 at most. */
	CHUNKS_AT_ONCE = 64,
	BATCHES_AT_ONCE = 4,
};

#define SELECT_BLOBS "SELECT DISTINCT blob FROM latest_inode WHERE blob AND nlink AND viewer "

struct chunk_restore {
	struct remote *remote;
	struct buffer absent; /* of int64_t */
};

struct fetched_chunks {
	struct object chunks[CHUNKS_AT_ONCE];
	size_t count;
	struct buffer large; /* of struct bytes *, borrowed from `chunks` */
	uint64_t bytes;
};

static void fetched_chunks_free(struct fetched_chunks *fetched)
{
	for (size_t i = 0; i < fetched->count; i++)
		object_clear(&fetched->chunks[i]);
	buffer_free(&fetched->large);
}

static int encode(struct store *store, const struct fetch_set *fetch_set,
                  struct fetched_chunks *fetched, struct error *err)
{
	BUFFER_EACH (struct fetch_item, item, &fetch_set->chunks) {
		struct object *chunk = &fetched->chunks[fetched->count++];
		*chunk = (struct object){ .id = item->id, .size = item->plain->size };
		int rc = chunk_encode(store, chunk, item->plain->data, err);
		if (rc < 0)
			return rc;
		fetched->bytes += chunk->stored_size;
		if (chunk->stored_size > INLINE_MAX)
			buffer_append(&fetched->large, &chunk->data, sizeof(struct bytes *));
	}
	return fetched->large.failed ? error_oom(err) : store_admit(store, 2 * fetched->bytes, err);
}

/* The row changes only if the chunk is still absent, since another restore may have been quicker.
 */
static void add_rows(struct batch *batch, const struct object *chunk, const char *came_from)
{
	batch_add(batch,
	          "UPDATE chunk AS c SET codec = ?, stored_size = ?, pack = ?, pack_offset = ? "
	          "WHERE id = ? AND NOT " CHUNK_IS_LOCAL,
	          DB_ARGS(db_int(chunk->codec), db_count(chunk->stored_size), db_id(chunk->pack),
	                  db_int(chunk->pack_offset), db_int(chunk->id)));
	if (!chunk->pack)
		batch_add(
			batch, "INSERT INTO inline_chunk SELECT ?, ? WHERE changes()",
			DB_ARGS(db_int(chunk->id), db_bytes(chunk->data->data, chunk->data->size)));
	batch_add(batch, "UPDATE remote_place SET is_proven = 1 WHERE chunk = ? AND pack = ?",
	          DB_ARGS(db_int(chunk->id), db_text(came_from)));
	remote_held_row_put(batch, chunk->id);
}

static int store_fetched(struct store *store, const struct fetch_set *fetch_set,
                         struct fetched_chunks *fetched, struct error *err)
{
	int64_t pack = 0, offset = 0;
	int rc = 0;
	if (fetched->large.size > 0)
		rc = packer_append(store->packer, &fetched->large, &pack, &offset, err);
	if (rc < 0)
		return rc;
	struct batch batch = { 0 };
	for (size_t i = 0; i < fetched->count; i++) {
		struct object *chunk = &fetched->chunks[i];
		if (chunk->stored_size > INLINE_MAX) {
			chunk->pack = pack;
			chunk->pack_offset = offset;
			offset += (int64_t)chunk->stored_size;
		}
		add_rows(&batch, chunk,
		         BUFFER_ITEMS(&fetch_set->chunks, struct fetch_item)[i].pack);
	}
	return batch_commit_now(store, &batch, err);
}

static int restore_some(void *context, size_t index, struct error *err)
{
	struct chunk_restore *restore = context;
	struct store *store = restore->remote->store;
	AUTO_FETCH_SET struct fetch_set fetch_set = { 0 };
	size_t end = MIN((index + 1) * CHUNKS_AT_ONCE, BUFFER_COUNT(&restore->absent, int64_t));
	for (size_t at = index * CHUNKS_AT_ONCE; at < end; at++)
		if (!fetch_set_add(&fetch_set, BUFFER_ITEMS(&restore->absent, int64_t)[at], true))
			return error_oom(err);
	CLEANUP(fetched_chunks_free) struct fetched_chunks fetched = { 0 };
	int rc = fetch_uncached(restore->remote, &fetch_set, err);
	rc = rc ?: encode(store, &fetch_set, &fetched, err);
	if (rc < 0)
		return rc;
	/* Until the chunks have their rows, the collector would take their pack for garbage. */
	collector_pause(store->collector);
	rc = store_fetched(store, &fetch_set, &fetched, err);
	collector_resume(store->collector);
	return rc;
}

static int find_absent(struct store *store, const char *sql, int64_t volume,
                       struct buffer *out_absent, struct error *err)
{
	AUTO_REACHABLE struct reachable reachable = { 0 };
	int rc = reachable_query(store, sql, DB_ARGS(db_int(volume)), &reachable, err);
	if (rc < 0)
		return rc;
	uint64_t bytes = 0;
	BUFFER_EACH (int64_t, id, &reachable.chunks) {
		rc = chunk_is_local(store, *id, err);
		if (rc > 0)
			continue;
		struct object chunk = { 0 };
		rc = rc ?: chunk_describe(store, *id, &chunk, err);
		if (rc < 0)
			return rc;
		buffer_append(out_absent, id, sizeof(*id));
		bytes += chunk.stored_size;
	}
	if (bytes > store_usage(store).available)
		return error_msg(err, ENOSPC,
		                 "the store has no room for the %s that only its bucket has",
		                 size_format(bytes).text);
	return out_absent->failed ? error_oom(err) : 0;
}

static int restore_blobs(struct store *store, struct remote *remote, const char *sql,
                         int64_t volume, struct error *err)
{
	struct chunk_restore restore = { remote };
	int rc = find_absent(store, sql, volume, &restore.absent, err);
	size_t batches =
		(BUFFER_COUNT(&restore.absent, int64_t) + CHUNKS_AT_ONCE - 1) / CHUNKS_AT_ONCE;
	if (rc == 0 && batches > 0) {
		if (remote)
			rc = parallel_each(batches, BATCHES_AT_ONCE, restore_some, &restore, err);
		else
			rc = error_no_remote(err);
	}
	buffer_free(&restore.absent);
	/* The store's cap is no quota of the job's. */
	return rc == -EDQUOT ? error_recode(err, ENOSPC) : rc;
}

/* Only a job that has been pushed can lack anything, so other forks still cost nothing. */
int remote_restore(struct store *store, struct remote *remote, int64_t volume, struct error *err)
{
	AUTO_BUFFER struct buffer remote_jobs = { 0 };
	if (remote)
		pthread_rwlock_rdlock(&remote->evict_lock);
	int rc = rows_collect(store,
	                      "SELECT job FROM remote_job WHERE job = ifnull((SELECT job FROM "
	                      "checkpoint WHERE volume = ?1), ?1)",
	                      DB_ARGS(db_int(volume)), &remote_jobs, err);
	if (rc == 0 && remote_jobs.size > 0)
		rc = restore_blobs(store, remote, SELECT_BLOBS "= ?", volume, err);
	if (rc < 0)
		remote_end_restore(remote);
	return rc;
}

void remote_end_restore(struct remote *remote)
{
	if (!remote)
		return;
	pthread_rwlock_unlock(&remote->evict_lock);
	periodic_task_wake(remote->evictor);
}

int restore_job(struct remote *remote, int64_t job, struct error *err)
{
	pthread_rwlock_rdlock(&remote->evict_lock);
	int rc = restore_blobs(
		remote->store, remote,
		SELECT_BLOBS
		"IN (SELECT ?1 UNION ALL SELECT volume FROM checkpoint WHERE job = ?1)",
		job, err);
	remote_end_restore(remote);
	return rc;
}
