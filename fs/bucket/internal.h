/* internal.h - the parts of a remote, for this folder only.
 *
 *   push:   reachable -> push_chunks -> push_index -> manifest
 *   follow: listing -> manifest -> import
 *   read:   the store's fetch set -> cache or fetch
 *   other:  evict, restore, sweep
 *
 * A chunk's place is where the bucket has it: a pack and an offset. A held chunk is both local and
 * in the bucket.
 *
 * 1. Whatever isn't a pushed job has all its chunks here: a running job, a finished one that waits,
 *    a space. So it can be written to with no network, and pushed again if a pack has gone.
 * 2. A job is `pushed` only once its manifest is in the bucket, and no pack that the manifest names
 *    can be deleted for as long as that is so.
 * 3. A pushed job's every chunk has a place in one of those packs.
 * 4. Only a place that we have written or read stands in for a chunk that is to be pushed.
 * 5. A job that this host ran is removed only for a tombstone, never for what the bucket lacks.
 */
#pragma once

#include "fs/base/clock.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/bucket/remote.h"
#include "fs/bucket/rows.h"
#include "fs/store/content/fetch_set.h"

enum {
	/* How many requests run in parallel, where each is mostly waiting. */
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
	_Atomic bool is_recorded;      /* jobs.db has the settings' address */
	pthread_rwlock_t evict_lock;   /* the evictor writes, and restores read */

	/* Only the pusher uses these: jobs that failed for a reason of their own, and when to try
	 * them again. */
	struct buffer deferred_jobs;
	struct error deferred_error;
	int64_t deferred_until;
	int64_t last_stamp;

	/* Only the follower uses these. */
	int64_t listed_from;     /* when the last listing began, by the bucket's clock */
	int64_t full_listing_at; /* when the next full listing is due, by the steady clock */

	MUTEX(RANK_REMOTE) lock; /* Guards the fields below. */
	pthread_cond_t fetch_done;
	struct list inflight; /* of struct inflight_fetch */
	int64_t listed_at;
	struct buffer refused; /* of struct global_job_id */
	struct error refusal;
};

/* The grace period in whole seconds. */
static inline int64_t remote_grace(const struct remote *remote)
{
	return (remote->settings->grace + SECOND - 1) / SECOND;
}

/* The limit of cache.db: what the held chunks leave of the setting cache_bytes, and at least half
 * of it. */
static inline uint64_t remote_cache_limit(const struct remote *remote, uint64_t held)
{
	uint64_t all = remote->settings->cache_bytes;
	return MAX(all / 2, all - MIN(held, all));
}

/* One round of each periodic task. */
MUST_CHECK int push_round(void *remote, bool is_awaited, struct error *err);
MUST_CHECK int follow_round(void *remote, bool is_awaited, struct error *err);
MUST_CHECK int evict_round(void *remote, bool is_awaited, struct error *err);
MUST_CHECK int sweep_round(void *remote, bool is_awaited, struct error *err);

/* binding.c: fails with -EXDEV if the settings name another bucket than the store's. Call it before
 * anything that lists the bucket or changes it. */
MUST_CHECK int binding_check(struct remote *remote, struct error *err);

/* Makes the settings' bucket the store's. */
MUST_CHECK int binding_record(struct remote *remote, struct error *err);

/* fetch.c: as fetch_set_fetch(), from the bucket alone, and into no cache. */
MUST_CHECK int fetch_uncached(struct remote *remote, struct fetch_set *fetch_set,
                              struct error *err);

/* restore.c: fetches all that a job or its checkpoints hold. */
MUST_CHECK int restore_job(struct remote *remote, int64_t job, struct error *err);

/* sweep.c: schedules a sweep for when the grace has passed, unless one is scheduled. */
void sweep_schedule(struct remote *remote, struct batch *batch);

/* fetch.c and evict.c: the functions of the remote's struct fetcher. `context` is the remote. */
struct bytes *fetch_from_cache(void *context, int64_t chunk);
MUST_CHECK int fetch_missing(void *context, struct fetch_set *fetch_set, int64_t deadline,
                             struct error *err);
void evict_if_short(void *context);

/* cache.c: the file cache.db, which keeps fetched chunks and drops the oldest first.
 *
 * Nothing depends on the cache, so it is never synced, and on any error it is thrown away. What it
 * gives is unchecked.
 *
 * Ownership: fetch_cache_new() hands you the cache, or NULL for no memory; fetch_cache_free() takes
 *            NULL.
 * Locking:   any thread may call.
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

uint64_t fetch_cache_bytes(const struct fetch_cache *cache);
