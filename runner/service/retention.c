/* retention.c - the thread that removes jobs once they have been finished for as long as the
 * settings say. */
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "runner/service/internal.h"
#include "runner/service/maintenance.h"

/* The thread checks at least this often, since the clock may be set or the machine suspended. */
#define INTERVAL_MAX (60 * SECOND)
#define INTERVAL_MIN (200 * MILLISECOND)

/* Returns how long a finished job is kept, or 0 if it is unfinished or kept for ever. The longer of
 * this host's retention and the job's own applies, so that one host's short retention doesn't cost
 * another its jobs. */
static int64_t retention_of(const struct catalog_entry *job, int64_t retention)
{
	if (!job->finished_at || (job->is_foreign && !job->retention))
		return 0;
	return MAX(retention, job->retention);
}

/* A round of the worker: returns when the next job could be due. */
static int64_t remove_expired(void *context)
{
	struct jobs *jobs = context;
	int64_t retention = jobs->config.retention, next = MIN(retention, INTERVAL_MAX);
	for (struct catalog_entry job = { 0 }; catalog_next(jobs->catalog, job.volume, &job);) {
		int64_t kept_for = store_is_restored_job(jobs->store, job.volume)
		                           ? 0
		                           : retention_of(&job, retention);
		int64_t left = kept_for ? job.finished_at + kept_for - clock_wall() : next;
		struct error err;
		if (left > 0)
			next = MIN(next, left);
		else if (service_of(jobs)->stopping)
			return NEVER;
		else if (jobs_remove(jobs, &job, &err) < 0 && err.code != ENOENT &&
		         err.code != EBUSY)
			log_line("remove the expired job %s: %s", job.name, err.text);
	}
	return clock_steady() + MAX(next, INTERVAL_MIN);
}

int retention_start(struct jobs *jobs, struct error *err)
{
	if (jobs->config.retention == 0)
		return 0;
	return worker_start(&service_of(jobs)->retention, "retention", remove_expired, jobs, err);
}
