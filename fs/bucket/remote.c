/* Opening and closing a remote, and waiting for its tasks. */
#include "fs/bucket/internal.h"

#include "fs/base/cleanup.h"
#include "fs/bucket/periodic_task.h"

#define LIST_EVERY (10 * SECOND)
/* The evictor runs periodically too, since nothing wakes it when a space or a running job lets go
 * of chunks. */
#define EVICT_EVERY (60 * SECOND)
#define SYNC_TIMEOUT (30 * SECOND)
#define SYNC_PAUSE SECOND
#define REPORT_EVERY (100 * MILLISECOND)
enum {
	/* The evictor's round reads every list that isn't pushed, so it gets a tenth of the time at
	 * most. */
	EVICTOR_REST = 9
};

int remote_open(struct store *store, const char *store_path, const struct remote_settings *settings,
                const struct remote_hooks *hooks, struct remote **out_remote, struct error *err)
{
	struct remote *remote = calloc(1, sizeof(*remote));
	if (!remote)
		return error_oom(err);
	*remote = (struct remote){
		.store = store,
		.settings = settings,
		.hooks = *hooks,
		.fetcher = { remote, fetch_from_cache, fetch_missing, evict_if_short },
		.cache = fetch_cache_new(store, store_path),
		.pusher = periodic_task_new("push", push_round, remote, NEVER, 0),
		.follower = periodic_task_new("list", follow_round, remote, LIST_EVERY, 0),
		.evictor =
			periodic_task_new("evict", evict_round, remote, EVICT_EVERY, EVICTOR_REST),
		.sweeper = periodic_task_new("sweep", sweep_round, remote, NEVER, 0),
		.held_bytes = settings->cache_bytes,
	};
	list_init(&remote->inflight);
	if (!remote->cache || !remote->pusher || !remote->follower || !remote->evictor ||
	    !remote->sweeper) {
		remote_close(remote);
		return error_oom(err);
	}
	int rc = bucket_open(&settings->address, &remote->bucket, err);
	if (rc < 0) {
		remote_close(remote);
		return rc;
	}
	store_set_fetcher(store, &remote->fetcher);
	*out_remote = remote;
	return 0;
}

int remote_start(struct remote *remote, struct error *err)
{
	struct periodic_task *tasks[] = { remote->pusher, remote->follower, remote->evictor,
		                          remote->sweeper };
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++) {
		int rc = periodic_task_start(tasks[i], err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

void remote_stop(struct remote *remote)
{
	if (!remote)
		return;
	if (remote->bucket)
		bucket_interrupt(remote->bucket);
	periodic_task_stop(remote->pusher);
	periodic_task_stop(remote->follower);
	periodic_task_stop(remote->evictor);
	periodic_task_stop(remote->sweeper);
}

void remote_close(struct remote *remote)
{
	if (!remote)
		return;
	remote_stop(remote);
	store_set_fetcher(remote->store, NULL);
	periodic_task_free(remote->pusher);
	periodic_task_free(remote->follower);
	periodic_task_free(remote->evictor);
	periodic_task_free(remote->sweeper);
	bucket_close(remote->bucket);
	fetch_cache_free(remote->cache);
	buffer_free(&remote->deferred_jobs);
	buffer_free(&remote->refused);
	free(remote);
}

void remote_wake(struct remote *remote)
{
	if (remote)
		periodic_task_wake(remote->pusher);
}

struct sync_wait {
	struct remote *remote;
	const struct progress *progress;
	int64_t deadline;
	uint64_t progress_count;
	int64_t advanced_at;
};

static int keep_waiting(struct sync_wait *wait, struct periodic_task *task, const char *step,
                        struct error *err)
{
	struct error cause;
	if (wait->progress_count != wait->remote->progress_count) {
		wait->progress_count = wait->remote->progress_count;
		wait->advanced_at = clock_steady();
	}
	int fault = periodic_task_last_error(task, &cause);
	if (clock_steady() >= wait->deadline)
		return error_msg(err, ETIMEDOUT, "the time ran out while %s%s%s", step,
		                 fault ? ": " : "", fault ? cause.text : "");
	if (fault && wait->deadline == NEVER && clock_steady() - wait->advanced_at > SYNC_TIMEOUT)
		return error_msg(err, -fault, "gave up %s, which goes on in the background: %s",
		                 step, cause.text);
	return progress_report(wait->progress, step, wait->progress_count, 0, err);
}

/* Has the task run a round and waits for its result, asking again while the bucket can't be
 * reached. */
static int run_to_end(struct sync_wait *wait, struct periodic_task *task, const char *step,
                      struct error *err)
{
	wait->advanced_at = clock_steady();
	uint64_t ticket = periodic_task_request_run(task);
	for (int64_t ask_at = NEVER;;) {
		/* During the pause, waiting for a ticket that is never given only passes the time.
		 */
		int rc = periodic_task_wait(task, ask_at == NEVER ? ticket : UINT64_MAX,
		                            clock_steady() + REPORT_EVERY, err);
		if (rc <= 0 && rc != -EHOSTUNREACH)
			return rc;
		if (rc < 0)
			ask_at = clock_steady() + SYNC_PAUSE;
		if (clock_steady() >= ask_at) {
			ticket = periodic_task_request_run(task);
			ask_at = NEVER;
		}
		rc = keep_waiting(wait, task, step, err);
		if (rc < 0)
			return rc;
	}
}

/* Listing comes first, since it may find that the bucket has lost a job of ours, or removed one. */
int remote_sync(struct remote *remote, int64_t deadline, const struct progress *progress,
                struct error *err)
{
	struct sync_wait wait = { remote, progress, deadline };
	struct error cause;
	int listed = run_to_end(&wait, remote->follower, "listing the bucket's jobs", &cause);
	/* A store that is too full for others' jobs can still push its own, and then evict them. */
	if (listed == 0 || listed == -ENOSPC || listed == -EDQUOT) {
		int rc = run_to_end(&wait, remote->pusher, "pushing jobs", err);
		rc = rc ?: run_to_end(&wait, remote->evictor, "evicting", err);
		if (rc < 0)
			return rc;
	}
	return listed < 0 ? error_msg(err, -listed, "%s", cause.text) : 0;
}

int remote_status(struct remote *remote, struct remote_status *out_status, struct error *err)
{
	struct remote_status status = { .cached_bytes = fetch_cache_bytes(remote->cache) };
	uint64_t held = 0;
	int rc = remote_rows_count_waiting(remote->store, &status, err);
	rc = rc ?: remote_held_rows_measure(remote->store, &held, err);
	if (rc < 0)
		return rc;
	status.cached_bytes += held;
	if (periodic_task_last_error(remote->pusher, &status.fault) == 0 &&
	    periodic_task_last_error(remote->follower, &status.fault) == 0)
		IGNORE_RESULT(periodic_task_last_error(remote->evictor, &status.fault));
	HOLD(&remote->lock);
	status.listed_at = remote->listed_at;
	status.refused_jobs = BUFFER_COUNT(&remote->refused, struct global_job_id);
	status.refusal = remote->refusal;
	*out_status = status;
	return 0;
}
