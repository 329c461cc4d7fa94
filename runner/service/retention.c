/* The thread that removes jobs once they have been finished for as long as the settings say. */
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "runner/service/internal.h"
#include "runner/service/maintenance.h"

/* It looks this often at least, since the clock may be set or the machine asleep. */
#define LOOK_EVERY (60 * SECOND)
#define REST_AT_LEAST (200 * MILLISECOND)

/* 0 for ever, or for now. One host's short retention mustn't cost another its jobs. */
static int64_t kept_for_how_long(const struct catalog_entry *job, int64_t retention)
{
	if (!job->finished_at || (job->is_foreign && !job->retention))
		return 0;
	return MAX(retention, job->retention);
}

/* A round of the worker: returns when the next job could be due. */
static int64_t remove_expired(void *context)
{
	struct jobs *jobs = context;
	int64_t retention = jobs->config.retention, next = MIN(retention, LOOK_EVERY);
	for (struct catalog_entry job = { 0 }; catalog_next(jobs->catalog, job.volume, &job);) {
		int64_t kept_for = store_is_restored_job(jobs->store, job.volume)
		                           ? 0
		                           : kept_for_how_long(&job, retention);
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
	return clock_steady() + MAX(next, REST_AT_LEAST);
}

int retention_start(struct jobs *jobs, struct error *err)
{
	if (jobs->config.retention == 0)
		return 0;
	return worker_start(&service_of(jobs)->retention, "retention", remove_expired, jobs, err);
}
