/* A remote's life, and waiting for its threads. */
#include "fs/bucket/internal.h"

#include "fs/base/cleanup.h"
#include "fs/store/internal.h"
#include "fs/base/periodic_task.h"

#define LIST_EVERY (10 * SECOND)
/* What a space or a running job kept from eviction is let go with no word to us. */
#define EVICT_EVERY (60 * SECOND)
#define SYNC_PATIENCE (30 * SECOND)
#define SYNC_PAUSE SECOND
#define TELL_EVERY (100 * MILLISECOND)
enum {
	/* Its round reads every list that isn't pushed, so it gets a tenth of the time at most. */
	EVICTOR_REST = 9
};

int remote_open(struct store *store, const char *store_path, const struct remote_settings *settings,
                const struct remote_host *host, struct remote **out_remote, struct error *err)
{
	struct remote *remote = calloc(1, sizeof(*remote));
	if (!remote)
		return error_oom(err);
	*remote = (struct remote){
		.store = store,
		.settings = settings,
		.host = *host,
		.cache = cache_new(store, store_path),
		.pusher = duty_new("push", push_round, remote, NEVER, 0),
		.follower = duty_new("list", follow_round, remote, LIST_EVERY, 0),
		.evictor = duty_new("evict", evict_round, remote, EVICT_EVERY, EVICTOR_REST),
		.sweeper = duty_new("sweep", sweep_round, remote, NEVER, 0),
		.held_bytes = settings->cache_bytes,
	};
	list_init(&remote->flights);
	int rc = remote->cache && remote->pusher && remote->follower && remote->evictor &&
	                         remote->sweeper
	                 ? bucket_open(&settings->address, &remote->bucket, err)
	                 : error_oom(err);
	if (rc < 0) {
		remote_close(remote);
		return rc;
	}
	*out_remote = store->remote = remote;
	return 0;
}

int remote_start(struct remote *remote, struct error *err)
{
	return duty_start(remote->pusher, err) ?: duty_start(remote->follower, err) ?: duty_start(remote->evictor, err) ?: duty_start(remote->sweeper, err);
}

void remote_stop(struct remote *remote)
{
	if (!remote)
		return;
	if (remote->bucket)
		bucket_interrupt(remote->bucket);
	duty_stop(remote->pusher);
	duty_stop(remote->follower);
	duty_stop(remote->evictor);
	duty_stop(remote->sweeper);
}

void remote_close(struct remote *remote)
{
	if (!remote)
		return;
	remote_stop(remote);
	remote->store->remote = NULL;
	duty_free(remote->pusher);
	duty_free(remote->follower);
	duty_free(remote->evictor);
	duty_free(remote->sweeper);
	bucket_close(remote->bucket);
	cache_free(remote->cache);
	buffer_free(&remote->shelved);
	buffer_free(&remote->refused);
	free(remote);
}

void remote_nudge(struct remote *remote)
{
	if (remote)
		duty_nudge(remote->pusher);
}

struct waiter {
	struct remote *remote;
	const struct progress *progress;
	int64_t deadline;
	uint64_t advances;
	int64_t advanced_at;
};

static int keep_waiting(struct waiter *waiter, struct duty *duty, const char *step,
                        struct error *err)
{
	struct error cause;
	if (waiter->advances != waiter->remote->advances) {
		waiter->advances = waiter->remote->advances;
		waiter->advanced_at = clock_steady();
	}
	int fault = duty_fault(duty, &cause);
	if (clock_steady() >= waiter->deadline)
		return error_say(err, ETIMEDOUT, "the time ran out while %s%s%s", step,
		                 fault ? ": " : "", fault ? cause.text : "");
	if (fault && waiter->deadline == NEVER &&
	    clock_steady() - waiter->advanced_at > SYNC_PATIENCE)
		return error_say(err, -fault, "gave up %s, which goes on in the background: %s",
		                 step, cause.text);
	return progress_report(waiter->progress, step, waiter->advances, 0, err);
}

static int see_through(struct waiter *waiter, struct duty *duty, const char *step,
                       struct error *err)
{
	waiter->advanced_at = clock_steady();
	uint64_t ticket = duty_ask(duty);
	for (int64_t ask_at = NEVER;;) {
		/* A ticket that is never given only passes the time. */
		int rc = duty_await(duty, ask_at == NEVER ? ticket : UINT64_MAX,
		                    clock_steady() + TELL_EVERY, err);
		if (rc <= 0 && rc != -EHOSTUNREACH)
			return rc;
		if (rc < 0)
			ask_at = clock_steady() + SYNC_PAUSE;
		if (clock_steady() >= ask_at) {
			ticket = duty_ask(duty);
			ask_at = NEVER;
		}
		rc = keep_waiting(waiter, duty, step, err);
		if (rc < 0)
			return rc;
	}
}

/* Listing comes first, since it may find that the bucket has lost a job of ours, or removed one. */
int remote_sync(struct remote *remote, int64_t deadline, const struct progress *progress,
                struct error *err)
{
	struct waiter waiter = { remote, progress, deadline };
	struct error cause;
	int listed = see_through(&waiter, remote->follower, "listing the bucket's jobs", &cause);
	/* A store that is too full for others' jobs can still push its own, and then evict them. */
	int rc = listed < 0 && listed != -ENOSPC && listed != -EDQUOT ? 0 : see_through(&waiter, remote->pusher, "pushing jobs", err) ?: see_through(&waiter, remote->evictor, "evicting", err);
	return rc == 0 && listed < 0 ? error_say(err, -listed, "%s", cause.text) : rc;
}

int remote_status(struct remote *remote, struct remote_status *out_status, struct error *err)
{
	struct remote_status status = { .cached_bytes = cache_bytes(remote->cache) };
	uint64_t held = 0;
	int rc = remote_rows_count_waiting(remote->store, &status, err)
	                 ?: held_rows_measure(remote->store, &held, err);
	if (rc < 0)
		return rc;
	status.cached_bytes += held;
	if (duty_fault(remote->pusher, &status.fault) == 0 &&
	    duty_fault(remote->follower, &status.fault) == 0)
		IGNORE_RESULT(duty_fault(remote->evictor, &status.fault));
	HOLD(&remote->lock);
	status.listed_at = remote->listed_at;
	status.refused_jobs = BUFFER_COUNT(&remote->refused, struct uid);
	status.refusal = remote->refusal;
	*out_status = status;
	return 0;
}
