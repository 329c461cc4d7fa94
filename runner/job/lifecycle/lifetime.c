/* lifetime.c - a job's changeable deadline, and pausing and resuming its processes. */
#include "runner/job/lifecycle/lifetime.h"

#include <sys/eventfd.h>

#include "fs/base/clock.h"
#include "fs/tree/freeze.h"
#include "runner/job/internal.h"

/* The sandbox is locked during a pause, and a cancel must take effect within a second. */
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

static int64_t deadline_after(int64_t duration)
{
	return duration > 0 ? clock_steady() + duration : NEVER;
}

static void set_lifetime(struct job *job, int64_t lifetime)
{
	ASSERT_HELD(&job->lock);
	struct job_deadlines *deadlines = &job->deadlines;
	deadlines->lifetime = lifetime;
	deadlines->lifetime_deadline = deadline_after(lifetime);
	int64_t first = MIN(deadlines->lifetime_deadline, deadlines->timeout_deadline);
	deadlines->wall_deadline = first == NEVER ? NEVER : clock_wall() + (first - clock_steady());
	eventfd_write(job->state.wake_fd, 1);
}

void job_start_lifetime(struct job *job)
{
	job->deadlines.timeout_deadline = deadline_after(job->plan.policy->limits.timeout);
	set_lifetime(job, job->deadlines.lifetime);
}

int job_check_unpaused(const struct job *job, struct error *err)
{
	ASSERT_HELD(&job->lock);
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
	if (rc == 0 && deadline_after(lifetime) > job->deadlines.lifetime_deadline)
		set_lifetime(job, lifetime);
	return rc;
}

static int check_pause_change(struct job *job, bool paused, struct error *err)
{
	HOLD(&job->lock);
	int rc = check_running(job, err);
	if (rc == 0 && job->record.row.is_paused == paused)
		return error_msg(err, EALREADY,
		                 paused ? "it is paused already" : "it isn't paused");
	return rc;
}

static void record_pause_change(struct job *job, bool paused, int64_t lifetime)
{
	HOLD(&job->lock);
	if (job->state.outcome.end_reason != END_NONE)
		return;
	job->record.row.is_paused = paused;
	job->deadlines.idle_since = clock_steady();
	set_lifetime(job, lifetime);
	job_row_put(job->jobs->store, &job->record.row);
}

/* Once init has answered the ping, it has forked each command that was sent to it. */
static int pause_processes(struct job *job, struct error *err)
{
	ASSERT_HELD(&job->sandbox.lock);
	int64_t deadline = clock_steady() + PAUSE_TIMEOUT;
	sandbox_ping_mount(job->sandbox.handle, deadline);
	return sandbox_pause(job->sandbox.handle, deadline, err);
}

static int set_paused_locked(struct job *job, bool paused, int64_t lifetime, struct error *err)
{
	int rc = check_pause_change(job, paused, err);
	if (rc < 0)
		return rc;
	if (paused)
		rc = pause_processes(job, err);
	else
		sandbox_resume(job->sandbox.handle);
	if (rc == 0)
		record_pause_change(job, paused, lifetime);
	return rc;
}

static int set_paused(struct job *job, bool paused, int64_t lifetime, struct error *err)
{
	if (!job)
		return error_ended(err);
	job_await_phase(job, PHASE_RUNNING);
	if (!job_lock_sandbox(job))
		return error_ended(err);
	int rc = set_paused_locked(job, paused, lifetime, err);
	job_unlock_sandbox(job);
	return rc;
}

int jobs_pause(struct jobs *jobs, const struct catalog_entry *entry, int64_t lifetime,
               struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	int rc = set_paused(job, true, lifetime, err);
	if (rc < 0)
		return rc == -EALREADY ? rc : error_wrap(err, rc, "pause the job");
	rc = mount_write_back(jobs->mount, job->files.artifacts, ALL_FILES, err);
	if (rc < 0)
		return rc;
	return volume_seal(job->files.artifacts, err) ?: store_sync(jobs->store, err);
}

int jobs_resume(struct jobs *jobs, const struct catalog_entry *entry, int64_t lifetime,
                struct error *err)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	return set_paused(job, false, lifetime, err);
}
