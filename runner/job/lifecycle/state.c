/* state.c - a job's phases, and which request to end it wins. */
#include <sys/eventfd.h>

#include "fs/tree/writers.h"
#include "runner/job/internal.h"

void job_enter_phase(struct job *job, enum job_phase phase)
{
	ASSERT_HELD(&job->lock);
	assert(phase > job->state.phase);
	job->state.phase = phase;
	job->state.ran |= phase == PHASE_RUNNING;
	pthread_cond_broadcast(&job->changed);
	LIST_EACH (link, &job->commands.list)
		eventfd_write(CONTAINER_OF(link, struct job_command, link)->wake_fd, 1);
	followers_wake(job, FOLLOW_STAGE);
}

void job_await_phase(struct job *job, enum job_phase phase)
{
	HOLD(&job->lock);
	while (job->state.phase < phase)
		cond_wait(&job->changed, &job->lock);
}

/* END_FINISHED lets the sandbox be built first, so until then any other reason replaces it. */
bool job_end(struct job *job, enum end_reason why)
{
	ASSERT_HELD(&job->lock);
	bool building = job->state.phase == PHASE_BUILDING;
	bool interrupts = why == END_CANCELLED || why == END_STOPPED;
	enum end_reason before = job->state.outcome.end_reason;
	bool wins = before == END_NONE || (building && before == END_FINISHED && why != before);
	if (wins)
		job->state.outcome.end_reason = why;
	if (wins && why == END_CANCELLED)
		event_log_add(job->event_log, "job.cancellation_requested", json_object());
	if (wins && interrupts && building) /* A copy into the artifacts may be half done. */
		volume_mark_incomplete(job->files.artifacts, ALL_COMMANDS);
	if (interrupts)
		eventfd_write(job->state.cancel_fd, 1);
	eventfd_write(job->state.wake_fd, 1);
	return wins;
}

void job_fail(struct job *job, enum end_reason why, const struct error *cause)
{
	HOLD(&job->lock);
	if (job_end(job, why))
		job->state.outcome.error = *cause;
}

enum end_reason job_end_reason(struct job *job)
{
	HOLD(&job->lock);
	return job->state.outcome.end_reason;
}

void job_request_end(struct job *job, enum end_reason why)
{
	if (!job)
		return;
	HOLD(&job->lock);
	job_end(job, why);
}

void job_cancel(struct job *job)
{
	job_request_end(job, END_CANCELLED);
}

void job_finish(struct job *job)
{
	job_request_end(job, END_FINISHED);
}
