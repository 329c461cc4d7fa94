/* The evictor: it drops the local bytes of chunks that only pushed jobs have, the longest held
 * first.
 *
 * Reference counts don't say whose the references are, so each round finds the chunks that
 * everything else needs. A chunk that gains a reference meanwhile has been pinned, and pins outlast
 * the round. Only a fork pins nothing, and `evict_lock` keeps forks out.
 */
#include "fs/bucket/internal.h"
#include "fs/bucket/periodic_task.h"
#include "fs/bucket/reachable.h"
#include "fs/store/content/pins.h"
#include "fs/store/gc/gc.h"
#include "fs/store/internal.h"
#include "fs/store/reader_pool.h"

enum {
	/* In one transaction, which an fsync may have to wait for. */
	CHUNKS_AT_ONCE = 1024
};

static int find_needed(struct store *store, struct reachable *out_needed, struct error *err)
{
	return reachable_query(
		store,
		"SELECT blob FROM volume v CROSS JOIN layer l ON l.volume = v.id"
		" CROSS JOIN inode i ON i.volume = l.source AND i.epoch <= l.upto"
		" WHERE NOT dead AND kind NOT IN (3, 5) AND blob IS NOT NULL"
		" AND v.id NOT IN (WITH safe AS"
		" (SELECT volume, logs FROM remote_job r CROSS JOIN job j ON j.volume = r.job"
		" WHERE pushed AND NOT is_withdrawn AND volume > ?)"
		" SELECT volume FROM safe UNION ALL SELECT logs FROM safe)",
		DB_ARGS(db_int(store->restored_upto)), out_needed, err);
}

static int choose_victims(struct remote *remote, const struct reachable *needed, uint64_t budget,
                          struct buffer *out_chunks, struct error *err)
{
	AUTO_QUERY struct store_query query = { 0 };
	uint64_t kept = 0;
	int rc = store_query_first(remote->store, &query,
	                           "SELECT chunk, bytes FROM remote_held ORDER BY id DESC", NULL,
	                           err);
	for (; rc > 0; rc = db_next(query.row, err)) {
		int64_t chunk = sqlite3_column_int64(query.row, 0);
		uint64_t bytes = db_column_count(query.row, 1);
		if (ids_contain(&needed->chunks, chunk))
			continue;
		if (out_chunks->size == 0 && kept + bytes <= budget)
			kept += bytes;
		else
			buffer_append(out_chunks, &chunk, sizeof(chunk));
	}
	remote->held_bytes = kept;
	if (rc < 0)
		return rc;
	return out_chunks->failed ? error_oom(err) : 0;
}

static int drop_bytes(struct store *store, const int64_t *chunks, size_t count, struct error *err)
{
	struct batch batch = { 0 };
	struct buffer claimed = { 0 };
	for (size_t i = 0; i < count; i++) {
		if (!pins_claim_for_delete(store->pins, chunks[i], &claimed))
			continue;
		const struct db_value *chunk = DB_ARGS(db_int(chunks[i]));
		batch_add(&batch,
		          "UPDATE chunk SET pack = NULL, pack_offset = NULL WHERE id = ? AND pack",
		          chunk);
		batch_add(&batch, "DELETE FROM inline_chunk WHERE id = ?", chunk);
		batch_add(&batch, "DELETE FROM remote_held WHERE chunk = ?", chunk);
	}
	int rc = batch_commit_now(store, &batch, err);
	pins_release(store->pins, &claimed);
	collector_wake(store->collector);
	return rc;
}

static int evict(struct remote *remote, uint64_t budget, struct error *err)
{
	AUTO_REACHABLE struct reachable needed = { 0 };
	AUTO_BUFFER struct buffer chunks = { 0 };
	int rc = find_needed(remote->store, &needed, err);
	rc = rc ?: choose_victims(remote, &needed, budget, &chunks, err);
	size_t count = BUFFER_COUNT(&chunks, int64_t);
	for (size_t at = 0; rc == 0 && at < count; at += CHUNKS_AT_ONCE)
		rc = drop_bytes(remote->store, BUFFER_ITEMS(&chunks, int64_t) + at,
		                MIN(count - at, (size_t)CHUNKS_AT_ONCE), err);
	return rc;
}

int evict_round(void *context, bool is_awaited, struct error *err)
{
	struct remote *remote = context;
	uint64_t all = remote->settings->cache_bytes, held = 0;
	int rc = remote_held_rows_measure(remote->store, &held, err);
	if (rc < 0)
		return rc;
	remote->held_bytes = held;
	while (fetch_cache_put(remote->cache, NULL, 0, remote_cache_limit(remote, held)) &&
	       bucket_check_cancelled(remote->bucket, NULL) == 0)
		;
	/* Like the cache, the held chunks leave jobs half of the room that there would be without
	 * them. */
	uint64_t budget = MIN(all - MIN(fetch_cache_bytes(remote->cache), all),
	                      (held + store_usage(remote->store).available) / 2);
	if (held <= budget || !remote->has_full_listing ||
	    pthread_rwlock_trywrlock(&remote->evict_lock) != 0)
		return 0;
	pins_defer_releases(remote->store->pins, true);
	rc = evict(remote, budget, err);
	pins_defer_releases(remote->store->pins, false);
	pthread_rwlock_unlock(&remote->evict_lock);
	return rc;
}

void evict_if_short(void *context)
{
	struct remote *remote = context;
	if (store_usage(remote->store).available <
	    MAX(remote->held_bytes, fetch_cache_bytes(remote->cache)))
		periodic_task_wake(remote->evictor);
}
