/* The thread that removes jobs once they have been finished for as long as the settings say. */
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "runner/job/internal.h"
#include "runner/service/maintenance.h"

/* It looks this often at least, since the clock may be set or the machine asleep. */
#define LOOK_EVERY (60 * SECOND)
#define REST_AT_LEAST (200 * MILLISECOND)

/* False once the service is stopping. */
static bool rest(struct jobs *jobs, int64_t duration)
{
	int64_t deadline = clock_steady() + duration;
	HOLD(&jobs->lock);
	while (!jobs->stopping && cond_wait_until(&jobs->stop_requested, &jobs->lock, deadline))
		;
	return !jobs->stopping;
}

/* 0 for ever, or for now. One host's short retention mustn't cost another its jobs. */
static int64_t kept_for_how_long(const struct catalog_entry *job, int64_t retention)
{
	if (!job->finished_at || (job->is_foreign && !job->retention))
		return 0;
	return MAX(retention, job->retention);
}

/* Returns how long it is until the next job could be due. */
static int64_t remove_expired(struct jobs *jobs)
{
	int64_t retention = jobs->config.retention, next = MIN(retention, LOOK_EVERY);
	for (struct catalog_entry job = { 0 }; catalog_next(jobs->catalog, job.volume, &job);) {
		int64_t kept_for = store_is_restored_job(jobs->store, job.volume)
		                           ? 0
		                           : kept_for_how_long(&job, retention);
		int64_t left = kept_for ? job.finished_at + kept_for - clock_wall() : next;
		struct error err;
		if (left > 0)
			next = MIN(next, left);
		else if (!rest(jobs, 0))
			break;
		else if (jobs_remove(jobs, &job, &err) < 0 && err.code != ENOENT &&
		         err.code != EBUSY)
			log_line("remove the expired job %s: %s", job.name, err.text);
	}
	return MAX(next, REST_AT_LEAST);
}

static void *run(void *argument)
{
	struct jobs *jobs = argument;
	pthread_setname_np(pthread_self(), "retention");
	while (rest(jobs, remove_expired(jobs)))
		;
	return NULL;
}

int retention_start(struct jobs *jobs, struct error *err)
{
	int code =
		jobs->config.retention > 0 ? pthread_create(&jobs->retention, NULL, run, jobs) : 0;
	jobs->retention_running = jobs->config.retention > 0 && code == 0;
	return code ? error_set(err, code, "start a thread") : 0;
}

void retention_stop(struct jobs *jobs)
{
	if (jobs->retention_running)
		pthread_join(jobs->retention, NULL);
	jobs->retention_running = false;
}
