#include "runner/job/lifecycle/lifetime.h"

#include <sys/eventfd.h>

#include "fs/base/clock.h"
#include "fs/tree/freeze.h"
#include "runner/job/internal.h"

/* The sandbox is held meanwhile, and a cancel has a second. */
#define PAUSE_TIMEOUT (700 * MILLISECOND)

static int error_ended(struct error *err)
{
	return error_msg(err, ESRCH, "the job has ended");
}

static int check_running(const struct job *job, struct error *err)
{
	ASSERT_HELD(&job->lock);
	return job->state.outcome.end_reason == END_NONE ? 0 : error_ended(err);
}

static int64_t after(int64_t duration)
{
	return duration > 0 ? clock_steady() + duration : NEVER;
}

static void set_lifetime(struct job *job, int64_t lifetime)
{
	struct job_deadlines *deadlines = &job->deadlines;
	deadlines->lifetime = lifetime;
	deadlines->lifetime_deadline = after(lifetime);
	int64_t first = MIN(deadlines->lifetime_deadline, deadlines->timeout_deadline);
	deadlines->wall_deadline = first == NEVER ? NEVER : clock_wall() + (first - clock_steady());
	eventfd_write(job->state.wake_fd, 1);
}

void job_start_lifetime(struct job *job)
{
	job->deadlines.timeout_deadline = after(job->plan.policy->timeout);
	set_lifetime(job, job->deadlines.lifetime);
}

int job_check_unpaused(const struct job *job, struct error *err)
{
	if (!job->record.row.is_paused)
		return 0;
	return error_msg(err, EBUSY, "the job '%s' is paused: connecting to its sandbox resumes it",
	                 job->entry.name);
}

int jobs_get_lifetime(struct jobs *jobs, const struct catalog_entry *entry,
                      struct job_lifetime *out_lifetime, struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (!job)
		return error_ended(err);
	HOLD(&job->lock);
	int rc = check_running(job, err);
	if (rc == 0)
		*out_lifetime = (struct job_lifetime){ job->record.row.is_paused,
			                               job->deadlines.wall_deadline };
	return rc;
}

int jobs_set_lifetime(struct jobs *jobs, const struct catalog_entry *entry, int64_t lifetime,
                      struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (!job)
		return error_ended(err);
	HOLD(&job->lock);
	int rc = check_running(job, err) ?: job_check_unpaused(job, err);
	if (rc == 0)
		set_lifetime(job, lifetime);
	return rc;
}

int jobs_extend_lifetime(struct jobs *jobs, const struct catalog_entry *entry, int64_t lifetime,
                         struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (!job)
		return error_ended(err);
	HOLD(&job->lock);
	int rc = check_running(job, err);
	if (rc == 0 && after(lifetime) > job->deadlines.lifetime_deadline)
		set_lifetime(job, lifetime);
	return rc;
}

static int check_change(struct job *job, bool pauses, struct error *err)
{
	HOLD(&job->lock);
	int rc = check_running(job, err);
	if (rc == 0 && job->record.row.is_paused == pauses)
		return error_msg(err, EALREADY,
		                 pauses ? "it is paused already" : "it isn't paused");
	return rc;
}

static void record_change(struct job *job, bool pauses, int64_t lifetime)
{
	HOLD(&job->lock);
	if (job->state.outcome.end_reason != END_NONE)
		return;
	job->record.row.is_paused = pauses;
	job->deadlines.idle_since = clock_steady();
	set_lifetime(job, lifetime);
	job_row_put(job->jobs->store, &job->record.row);
}

/* After the barrier, init has forked each command that was sent to it. */
static int stop_processes(struct job *job, struct error *err)
{
	int64_t deadline = clock_steady() + PAUSE_TIMEOUT;
	sandbox_ping_mount(job->sandbox.handle, deadline);
	return sandbox_pause(job->sandbox.handle, deadline, err);
}

static int change(struct job *job, bool pauses, int64_t lifetime, struct error *err)
{
	if (!job)
		return error_ended(err);
	job_await_phase(job, PHASE_RUNNING);
	if (!job_lock_sandbox(job))
		return error_ended(err);
	int rc = check_change(job, pauses, err);
	if (rc == 0 && pauses)
		rc = stop_processes(job, err);
	else if (rc == 0)
		sandbox_resume(job->sandbox.handle);
	if (rc == 0)
		record_change(job, pauses, lifetime);
	job_unlock_sandbox(job);
	return rc;
}

int jobs_pause(struct jobs *jobs, const struct catalog_entry *entry, int64_t lifetime,
               struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	int rc = change(job, true, lifetime, err);
	if (rc < 0)
		return rc == -EALREADY ? rc : error_wrap(err, rc, "pause the job");
	return mount_write_back(jobs->mount, job->files.artifacts, ALL_FILES, err) ?: volume_seal(job->files.artifacts, err) ?: store_sync(jobs->store, err);
}

int jobs_resume(struct jobs *jobs, const struct catalog_entry *entry, int64_t lifetime,
                struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	return change(job, false, lifetime, err);
}
