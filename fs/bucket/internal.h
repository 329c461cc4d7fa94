/* internal.h - the parts of a remote, for this folder only.
 *
 *   push: reach -> upload -> index_write -> notice       follow: board -> notice -> index_read
 *   read: haul -> cache or fetch                         evict, restore, sweep
 *
 * 1. Whatever isn't a pushed job has all its chunks here: a running job, a finished one that waits,
 * a space. So it can be written to with no network, and pushed again if a pack has gone.
 * 2. A job is `pushed` only once its notice is in the bucket, and no pack that it names can be
 *    deleted for as long as that is so.
 * 3. A pushed job's every chunk has a place in one of those packs.
 * 4. Only a place that we have written or read stands in for a chunk that is to be pushed.
 * 5. A job that this host ran is removed on a tombstone's word, never for what the bucket lacks.
 */
#pragma once

#include "fs/base/clock.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/bucket/remote.h"
#include "fs/bucket/rows.h"
#include "fs/store/content/fetch_set.h"

enum {
	/* Requests at once, where each is mostly waiting. */
	REQUESTS_AT_ONCE = 8
};

struct remote {
	struct store *store;
	const struct remote_settings *settings;
	struct remote_hooks hooks;
	struct fetcher fetcher;
	struct bucket *bucket;
	struct fetch_cache *cache;
	struct periodic_task *pusher, *follower, *evictor, *sweeper;

	_Atomic uint64_t progress_count; /* packs pushed and jobs listed, ever */
	_Atomic uint64_t held_bytes;     /* of pushed jobs, that could be evicted */
	_Atomic uint64_t fetch_rate;     /* bytes a second, of the last request */
	_Atomic bool has_full_listing; /* a whole listing has shown that this bucket has our jobs */
	_Atomic bool is_accepted;      /* the settings name the store's bucket */
	_Atomic bool is_recorded;      /* and jobs.db has their address */
	pthread_rwlock_t evict_lock;

	/* The pusher's own: jobs that failed for a reason of their own, and when to try them again.
	 */
	struct buffer deferred_jobs;
	struct error deferred_error;
	int64_t deferred_until;
	int64_t last_stamp;

	/* The follower's own. */
	int64_t listed_from;     /* by the bucket's clock */
	int64_t full_listing_at; /* steady */

	MUTEX(RANK_REMOTE) lock; /* for all below */
	pthread_cond_t fetch_done;
	struct list inflight; /* hauls that are being fetched */
	int64_t listed_at;
	struct buffer refused; /* of struct global_job_id */
	struct error refusal;
};

/* The grace in the bucket's seconds. */
static inline int64_t remote_grace(const struct remote *remote)
{
	return (remote->settings->grace + SECOND - 1) / SECOND;
}

/* For cache.db: what the held chunks leave of cache_bytes, and at least half. */
static inline uint64_t remote_cache_limit(const struct remote *remote, uint64_t held)
{
	uint64_t all = remote->settings->cache_bytes;
	return MAX(all / 2, all - MIN(held, all));
}

/* One round of each thread. Someone waits for one that is `thorough`. */
MUST_CHECK int push_round(void *remote, bool thorough, struct error *err);
MUST_CHECK int follow_round(void *remote, bool thorough, struct error *err);
MUST_CHECK int evict_round(void *remote, bool thorough, struct error *err);
MUST_CHECK int sweep_round(void *remote, bool thorough, struct error *err);

/* binding.c: -EXDEV if the settings name another bucket than the store's. It comes before anything
 * that lists the bucket or changes it. */
MUST_CHECK int binding_check(struct remote *remote, struct error *err);

/* Makes the settings' bucket the store's. */
MUST_CHECK int binding_record(struct remote *remote, struct error *err);

/* fetch.c: as fetch_set_fetch(), from the bucket alone, and into no cache. */
MUST_CHECK int fetch_uncached(struct remote *remote, struct fetch_set *fetch_set,
                              struct error *err);

/* restore.c: fetches all that a job or its checkpoints hold. */
MUST_CHECK int restore_job(struct remote *remote, int64_t job, struct error *err);

/* sweep.c: plans a sweep for when the grace has passed, unless one is planned. */
void sweep_schedule(struct remote *remote, struct batch *batch);

/* fetch.c and evict.c: the functions of the remote's struct fetcher. */
struct bytes *fetch_from_cache(void *remote, int64_t chunk);
MUST_CHECK int fetch_missing(void *remote, struct fetch_set *fetch_set, int64_t deadline,
                             struct error *err);
void evict_if_short(void *remote);

/* Cache.db: chunks that were fetched, of which the oldest go first.
 *
 * Nothing depends on it, so it is never synced, and on any error it is thrown away. What it gives
 * is unchecked.
 *
 * Ownership: fetch_cache_new() hands you the cache, or NULL for no memory; fetch_cache_free() takes
 * NULL. Locking:   any thread may call.
 */

struct fetch_cache;

struct fetch_cache *fetch_cache_new(struct store *store, const char *store_path);
void fetch_cache_free(struct fetch_cache *cache);

/* Gives the place's chunk its `data` and `codec`, if the cache has it. */
bool fetch_cache_get(struct fetch_cache *cache, struct remote_place_row *place);

/* Adds those of the places that have `data`, and keeps within `limit` or gets a step closer to
 * that. Returns whether another call would get closer still. */
bool fetch_cache_put(struct fetch_cache *cache, const struct remote_place_row *places, size_t count,
                     uint64_t limit);

uint64_t cache_bytes(const struct fetch_cache *cache);
