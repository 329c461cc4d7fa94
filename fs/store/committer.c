#include "fs/store/committer.h"

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/base/worker.h"
#include "fs/store/batch.h"
#include "fs/store/capacity.h"
#include "fs/store/completion.h"
#include "fs/store/content/blob.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/pins.h"
#include "fs/store/content/staging.h"
#include "fs/store/gc/gc.h"
#include "fs/store/internal.h"

/* From a change to its commit: long enough that a short-lived file never reaches the disk, and well
 * within the second in which a closed file is to be durable. */
#define COMMIT_DELAY (200 * MILLISECOND)
#define RETRY_AFTER SECOND

/* A call of committer_run() that waits for the thread. */
struct committer_task {
	struct list link;
	db_work *work;
	void *context;
	struct error *err;
	struct completion then;
};

struct committer {
	struct store *store;
	struct worker worker;

	MUTEX(RANK_COMMIT_HOOK) hook_lock; /* Held while the hook is set or runs. */
	void (*hook)(void *context, struct batch *);
	void *hook_context;

	MUTEX(RANK_COMMITTER) lock; /* Guards the next commit's group: the fields below. */
	struct batch added;
	struct list waiters, tasks;
	int64_t commit_at;
	uint64_t groups, committed; /* how many were taken, and the last that succeeded */

	/* Only the committer's thread uses the rest: what it has taken and not yet committed. */
	struct batch batch;
	struct list chunks, lists;
	struct buffer claimed; /* pins of the lists that this transaction deletes */
	int64_t reap_at;       /* 0 while the reaper is in the middle of its work */
	/* A commit came while the reaper worked, and may have left garbage behind it. */
	bool reaps_again;
	struct reaper reaper;
};

/* Makes the next commit start no later than `when`. */
static void schedule(struct committer *committer, int64_t when)
{
	ASSERT_HELD(&committer->lock);
	if (when < committer->commit_at) {
		committer->commit_at = when;
		worker_wake_at(&committer->worker, when);
	}
}

static int write_all(struct db *db, void *context, struct error *err)
{
	struct committer *committer = context;
	CLEANUP(ref_deltas_free) struct ref_deltas ref_deltas = { 0 };
	LIST_EACH (link, &committer->chunks) {
		int rc = chunk_insert(db, &CONTAINER_OF(link, struct staged, queue)->object, err);
		if (rc < 0)
			return rc;
	}
	LIST_EACH (link, &committer->lists) {
		int rc = list_insert(db, &CONTAINER_OF(link, struct staged, queue)->object,
		                     &ref_deltas, err);
		if (rc < 0)
			return rc;
	}
	int rc = batch_run(&committer->batch, db, err);
	if (rc != 0 || list_empty(&committer->lists))
		return rc;
	return reap_replaced(committer->store, &ref_deltas, &committer->claimed, err);
}

static bool has_work(const struct committer *committer)
{
	const struct batch *batch = &committer->batch;
	return batch->statements.size > 0 || batch->statements.failed || batch->pins.size > 0 ||
	       !list_empty(&committer->chunks) || !list_empty(&committer->lists);
}

static void run_commit_hook(struct committer *committer)
{
	HOLD(&committer->hook_lock);
	if (committer->hook)
		committer->hook(committer->hook_context, &committer->batch);
}

static void finish_commit(struct committer *committer)
{
	struct store *store = committer->store;
	capacity_measure_database(store->capacity, store->writer);
	capacity_restore_reserve(store->capacity);
	list_splice(&committer->chunks, &committer->lists);
	staging_committed(store->staging, &committer->chunks);
	buffer_free(&committer->batch.statements);
	pins_release(store->pins, &committer->batch.pins);
	committer->reaps_again |= committer->reap_at == 0;
	committer->reap_at = MIN(committer->reap_at, clock_steady() + COMMIT_DELAY);
}

static int try_commit(struct db *db, void *context, struct error *err)
{
	struct committer *committer = context;
	int rc = db_transaction(db, write_all, committer, err);
	pins_release(committer->store->pins, &committer->claimed);
	return rc;
}

struct db_retry {
	struct store *store;
	db_work *work;
	void *context;
};

/* Emptying the log gives its blocks back too, since jobs.db has set aside room for its pages. */
static int retry_work(void *context, struct error *err)
{
	const struct db_retry *retry = context;
	struct store *store = retry->store;
	IGNORE_RESULT(db_checkpoint(store->writer, NULL));
	int rc = retry->work(store->writer, retry->context, err);
	capacity_measure_database(store->capacity, store->writer);
	return rc;
}

/* The hook runs first, so that every list which its rows name is among those taken from staging. */
static int commit(struct committer *committer)
{
	struct store *store = committer->store;
	run_commit_hook(committer);
	if (!staging_take_for_commit(store->staging, &committer->chunks, &committer->lists))
		return store_fault(store, NULL) == -ENOSPC ? -ENOSPC : -EIO;
	if (!has_work(committer))
		return 0;

	struct error err;
	int rc = try_commit(store->writer, committer, &err);
	if (rc == -ENOSPC)
		rc = capacity_spend_write_reserve(
			store->capacity, retry_work,
			&(struct db_retry){ store, try_commit, committer }, &err);
	capacity_set_fault(store->capacity, FAULT_DATABASE, rc < 0 ? &err : NULL);
	if (rc < 0) {
		staging_commit_failed(store->staging);
		return rc == -ENOSPC ? rc : -EIO;
	}
	finish_commit(committer);
	return 0;
}

/* Commits all that has gathered, and completes its waiters. Like reap() and run_next_task(), it
 * drops the lock while it works. */
static void commit_group(struct committer *committer)
{
	ASSERT_HELD(&committer->lock);
	struct list waiters;
	list_init(&waiters);
	list_splice(&waiters, &committer->waiters);
	batch_move(&committer->batch, &committer->added);
	committer->commit_at = NEVER;

	committer->groups++;

	mutex_unlock(&committer->lock);
	int rc = commit(committer);
	completion_list_complete(&waiters, rc);
	mutex_lock(&committer->lock);
	if (rc < 0)
		schedule(committer, clock_steady() + RETRY_AFTER);
	else
		committer->committed = committer->groups;
}

/* Runs `work`, and runs it again after giving up each reserve while the disk is full. */
static int run_with_reserves(struct store *store, db_work *work, void *context, struct error *err)
{
	struct db_retry retry = { store, work, context };
	int rc = work(store->writer, context, err);
	if (rc != -ENOSPC) {
		capacity_measure_database(store->capacity, store->writer);
		return rc;
	}
	capacity_release_reserve(store->capacity);
	rc = retry_work(&retry, err);
	if (rc != -ENOSPC)
		return rc;
	return capacity_spend_write_reserve(store->capacity, retry_work, &retry, err);
}

static int reap_step(struct db *db, void *context, struct error *err)
{
	struct committer *committer = context;
	int rc = reap_some(committer->store, &committer->reaper, err);
	committer->reap_at = rc > 0 ? 0 : NEVER;
	if (rc == 0 && committer->reaps_again) {
		committer->reaps_again = false;
		committer->reap_at = clock_steady() + COMMIT_DELAY;
	}
	return rc;
}

static void reap(struct committer *committer)
{
	struct error err;
	mutex_unlock(&committer->lock);
	if (run_with_reserves(committer->store, reap_step, committer, &err) < 0)
		log_line("collect garbage: %s", err.text);
	mutex_lock(&committer->lock);
	capacity_trim_write_reserve(committer->store->capacity, committer->commit_at == NEVER);
}

static void run_next_task(struct committer *committer)
{
	struct list *link = list_pop(&committer->tasks);
	if (!link)
		return;
	struct committer_task *task = CONTAINER_OF(link, struct committer_task, link);
	mutex_unlock(&committer->lock);
	int rc = run_with_reserves(committer->store, task->work, task->context, task->err);
	task->then.call(task->then.argument, rc);
	mutex_lock(&committer->lock);
}

/* Reaping takes turns with commits, so a job that makes garbage quickly is slowed by it. */
static int64_t run_round(void *context)
{
	struct committer *committer = context;
	HOLD(&committer->lock);
	if (clock_steady() >= committer->commit_at)
		commit_group(committer);
	if (clock_steady() >= committer->reap_at)
		reap(committer);
	run_next_task(committer);
	return list_empty(&committer->tasks) ? MIN(committer->commit_at, committer->reap_at) : 0;
}

int committer_start(struct store *store, struct committer **out_committer, struct error *err)
{
	AUTO_FREE struct committer *committer = calloc(1, sizeof(*committer));
	if (!committer)
		return error_oom(err);
	committer->store = store;
	committer->commit_at = NEVER;
	committer->reap_at = clock_steady() + COMMIT_DELAY;
	list_init(&committer->waiters);
	list_init(&committer->tasks);
	list_init(&committer->chunks);
	list_init(&committer->lists);
	int rc = worker_start(&committer->worker, "committer", run_round, committer, err);
	if (rc < 0)
		return rc;
	*out_committer = TAKE(committer);
	return 0;
}

void committer_stop(struct committer *committer)
{
	worker_stop(&committer->worker);

	batch_move(&committer->batch, &committer->added);
	buffer_free(&committer->batch.statements);
	buffer_free(&committer->batch.pins);
	free(committer);
}

void committer_add(struct committer *committer, const char *sql, const struct db_value *args)
{
	HOLD(&committer->lock);
	batch_add(&committer->added, sql, args);
	schedule(committer, clock_steady() + COMMIT_DELAY);
}

void committer_commit_soon(struct committer *committer)
{
	HOLD(&committer->lock);
	schedule(committer, 0);
}

int committer_run(struct committer *committer, db_work *work, void *context, struct error *err)
{
	assert(!pthread_equal(pthread_self(), committer->worker.thread));
	struct latch latch;
	struct committer_task task = {
		.work = work, .context = context, .err = err, .then = latch_arm(&latch)
	};
	list_init(&task.link);
	mutex_lock(&committer->lock);
	list_push(&committer->tasks, &task.link);
	mutex_unlock(&committer->lock);
	worker_wake_at(&committer->worker, 0);
	return latch_wait(&latch);
}

struct row_deletion {
	const char *sql;
	int64_t id;
};

static int run_deletion(struct db *db, void *context, struct error *err)
{
	const struct row_deletion *deletion = context;
	return db_run(db, deletion->sql, DB_ARGS(db_int(deletion->id)), err);
}

/* The statement also goes into the next commit, since a failing commit may hold the very row and
 * would bring it back. */
int committer_delete_now(struct committer *committer, const char *sql, int64_t id,
                         struct error *err)
{
	int rc = committer_run(committer, run_deletion, &(struct row_deletion){ sql, id }, err);
	if (rc == 0)
		committer_add(committer, sql, DB_ARGS(db_int(id)));
	return rc;
}

/* A pass that is under way may have passed rows that are garbage by now, so this waits for two. */
int committer_reap(struct committer *committer, const struct progress *progress, struct error *err)
{
	int rc = 0;
	for (uint64_t steps = 0, times = 0; rc >= 0 && times < 2; steps++) {
		rc = progress_report(progress, "deleting unused rows", steps, 0, err);
		rc = rc ?: committer_run(committer, reap_step, committer, err);
		times += rc == 0;
	}
	return MIN(rc, 0);
}

void store_set_commit_hook(struct store *store, void (*hook)(void *context, struct batch *),
                           void *context)
{
	HOLD(&store->committer->hook_lock);
	store->committer->hook = hook;
	store->committer->hook_context = context;
}

void store_changed(struct store *store)
{
	HOLD(&store->committer->lock);
	schedule(store->committer, clock_steady() + COMMIT_DELAY);
}

uint64_t store_submit(struct store *store, struct batch *batch)
{
	struct committer *committer = store->committer;
	HOLD(&committer->lock);
	batch_move(&committer->added, batch);
	schedule(committer, clock_steady() + COMMIT_DELAY);
	return committer->groups + 1;
}

bool store_has_committed(struct store *store, uint64_t ticket)
{
	HOLD(&store->committer->lock);
	return store->committer->committed >= ticket;
}

static bool join_group(struct committer *committer, struct completion then)
{
	HOLD(&committer->lock);
	schedule(committer, 0);
	return completion_list_add(&committer->waiters, then, 0);
}

void store_sync_then(struct store *store, struct completion then)
{
	if (!join_group(store->committer, then))
		then.call(then.argument, -ENOMEM);
}

int store_sync(struct store *store, struct error *err)
{
	struct latch latch;
	store_sync_then(store, latch_arm(&latch));
	int rc = latch_wait(&latch);
	if (rc < 0 && store_fault(store, err) == 0) /* the fault has cleared since */
		return error_set(err, -rc, "the store couldn't be written");
	return rc;
}
