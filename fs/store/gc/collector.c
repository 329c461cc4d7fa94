/* The collector: the thread that compacts packs and shrinks jobs.db. See gc.h. */
#include "fs/store/gc/gc.h"

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/base/worker.h"
#include "fs/store/committer.h"
#include "fs/store/internal.h"

/* From a wake-up to the round, so that one round serves many deletions. */
#define WAKE_DELAY SECOND
#define LAST_ROUND_TIMEOUT (2 * SECOND)
/* A database that overwrites its pages uses this many free ones again within a moment. */
enum {
	FREE_PAGES_KEPT = 1024
};
#define PAGES_AT_ONCE "512"
#define PAGES_ON_FULL_DISK "16"

struct collector {
	struct store *store;
	struct worker worker;

	MUTEX(RANK_COLLECTOR_ROUND) round_lock; /* Held for a round. Guards the fields below. */
	size_t backups;                         /* in progress */
	int64_t spared;                         /* the last pack that one of those backups needs */
};

/* Returns 1 while more than *context pages are free. */
static int shrink_some(struct db *db, void *context, struct error *err)
{
	int64_t free_pages = 0;
	int rc = db_integer(db, "PRAGMA freelist_count", NULL, &free_pages, err);
	if (rc < 0 || free_pages <= *(int64_t *)context)
		return rc;
	/* Pages pass through the log as they move, which on a full disk holds few. */
	rc = db_run(db, "PRAGMA incremental_vacuum(" PAGES_AT_ONCE ")", NULL, err);
	if (rc == -ENOSPC)
		rc = db_run(db, "PRAGMA incremental_vacuum(" PAGES_ON_FULL_DISK ")", NULL, err);
	return rc ?: 1;
}

static int empty_log(struct db *db, void *unused, struct error *err)
{
	int rc = db_checkpoint(db, err);
	return rc == -EBUSY ? 0 : rc; /* then it is emptied later, by itself */
}

static int shrink_database(struct store *store, int64_t kept, const struct progress *progress,
                           struct error *err)
{
	int rc = 1;
	uint64_t steps = 0;
	for (; rc > 0; steps++) {
		rc = progress_report(progress, "shrinking jobs.db", steps, 0, err);
		if (rc >= 0)
			rc = committer_run(store->committer, shrink_some, &kept, err);
	}
	/* The file itself shrinks only when the log is moved into it. */
	if (rc == 0 && (kept == 0 || steps > 1))
		return committer_run(store->committer, empty_log, NULL, err);
	return rc;
}

/* Shrinking runs even after compacting has failed, since it may free the room that compacting
 * lacked. */
static int collect(struct store *store, bool thorough, int64_t free_pages_kept,
                   const struct progress *progress, struct error *err)
{
	HOLD(&store->collector->round_lock);
	int rc = compact_packs(store, store->collector->spared, thorough, progress, err);
	int next = shrink_database(store, free_pages_kept, progress, rc < 0 ? NULL : err);
	if (rc == -ENOSPC && next == 0)
		return compact_packs(store, store->collector->spared, thorough, progress, err);
	return rc ?: next;
}

int store_collect(struct store *store, const struct progress *progress, struct error *err)
{
	/* While commits fail, what they would have made garbage can wait for the next collection.
	 */
	IGNORE_RESULT(store_sync(store, NULL));
	int rc = committer_reap(store->committer, progress, err);
	return rc ?: collect(store, true, 0, progress, err);
}

static int check_deadline(void *deadline, const char *step, uint64_t done, uint64_t total,
                          struct error *err)
{
	return clock_steady() > *(int64_t *)deadline ? -ETIMEDOUT : 0;
}

void collector_finish(struct collector *collector)
{
	struct store *store = collector->store;
	struct progress progress = { check_deadline,
		                     &(int64_t){ clock_steady() + LAST_ROUND_TIMEOUT } };
	if (committer_reap(store->committer, &progress, NULL) == 0)
		IGNORE_RESULT(collect(store, false, 0, &progress, NULL));
}

static int check_not_stopping(void *context, const char *step, uint64_t done, uint64_t total,
                              struct error *err)
{
	struct collector *collector = context;
	if (worker_is_stopping(&collector->worker))
		return error_msg(err, ECANCELED, "the store is closing");
	return 0;
}

static int64_t run_round(void *context)
{
	struct collector *collector = context;
	struct progress progress = { check_not_stopping, collector };
	struct error err;
	int rc = collect(collector->store, false, FREE_PAGES_KEPT, &progress, &err);
	if (rc < 0 && rc != -ECANCELED)
		log_line("collect garbage: %s", err.text);
	return NEVER;
}

int collector_start(struct store *store, struct collector **out_collector, struct error *err)
{
	AUTO_FREE struct collector *collector = calloc(1, sizeof(*collector));
	if (!collector)
		return error_oom(err);
	collector->store = store;
	int rc = worker_start_at(&collector->worker, "collector", run_round, collector, NEVER, err);
	if (rc < 0)
		return rc;
	*out_collector = TAKE(collector);
	return 0;
}

void collector_stop(struct collector *collector)
{
	if (collector)
		worker_stop(&collector->worker);
}

void collector_free(struct collector *collector)
{
	free(collector);
}

void collector_wake(struct collector *collector)
{
	worker_wake_at(&collector->worker, clock_steady() + WAKE_DELAY);
}

void collector_pause(struct collector *collector)
{
	mutex_lock(&collector->round_lock);
}

void collector_resume(struct collector *collector)
{
	mutex_unlock(&collector->round_lock);
}

void collector_resume_above(struct collector *collector, int64_t last_pack)
{
	ASSERT_HELD(&collector->round_lock);
	collector->backups++;
	collector->spared = MAX(collector->spared, last_pack);
	mutex_unlock(&collector->round_lock);
}

void collector_end_backup(struct collector *collector)
{
	HOLD(&collector->round_lock);
	if (--collector->backups == 0)
		collector->spared = 0;
	collector_wake(collector);
}
