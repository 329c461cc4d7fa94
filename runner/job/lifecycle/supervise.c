/* supervise.c - a job's thread, which builds the sandbox, watches it until the job is to end, and
 * ends it. */
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

/* How long a job that has timed out waits for init to report the commands that it kills. */
#define CAUSES_TIMEOUT SECOND

static struct job_command *find_command(struct job *job, uint32_t number)
{
	ASSERT_HELD(&job->lock);
	LIST_EACH (link, &job->commands.list) {
		struct job_command *command = CONTAINER_OF(link, struct job_command, link);
		if (command->status.number == number)
			return command;
	}
	return NULL;
}

static void deliver_starts(struct job *job)
{
	for (struct sandbox_start start; sandbox_take_start(job->sandbox.handle, &start);) {
		HOLD(&job->lock);
		struct job_command *command = find_command(job, start.number);
		if (!command)
			continue;
		command->status.pid = start.pid;
		subscribers_notify(command);
	}
}

/* Holds the lock throughout, so that a command that ends its job finds the job already ending.
 * Returns true if this exit ends the job and leaves no process. */
static bool deliver_exit(struct job *job, const struct sandbox_exit *exit)
{
	HOLD(&job->lock);
	struct job_command *command = find_command(job, exit->number);
	if (!command)
		return false;
	command->exited = true;
	command->exit_code = exit->code;
	command->failure_causes = exit->causes;
	eventfd_write(command->wake_fd, 1);
	if (!command->ends_job)
		return false;
	bool out_of_memory = exit->code != 0 && job_get_usage(job).oom_kills > 0;
	if (!job_end(job, out_of_memory ? END_OUT_OF_MEMORY : END_EXITED))
		return false;
	job->state.outcome.exit_code = exit->code;
	return !exit->others_alive && job->record.resource_usage.commands == 1;
}

static void on_sandbox_lost(struct job *job, const struct error *cause)
{
	HOLD(&job->lock);
	if (!job_end(job, job_get_usage(job).oom_kills > 0 ? END_OUT_OF_MEMORY : END_SANDBOX_LOST))
		return;
	job->state.outcome.exit_code = EXIT_KILLED;
	job->state.outcome.error = *cause;
}

/* Returns whether the job has ended with no process left. */
static bool collect_exits(struct job *job)
{
	ASSERT_HELD(&job->sandbox.lock);
	struct error err;
	struct sandbox_exit exit;
	bool is_empty = false;
	int rc;
	while ((rc = sandbox_check_exit(job->sandbox.handle, &exit, &err)) > 0) {
		deliver_starts(job);
		is_empty |= deliver_exit(job, &exit);
	}
	deliver_starts(job);
	if (rc < 0)
		on_sandbox_lost(job, &err);
	return is_empty;
}

static void time_out(struct job *job, enum end_reason why, const char *message, int64_t duration)
{
	if (job_end(job, why))
		error_describe(&job->state.outcome.error, ETIMEDOUT, false, "%s %s", message,
		               duration_format(duration).text);
}

/* Ends the job if a deadline has passed. Returns the next deadline, or 0 once the job is ending. */
static int64_t check_deadlines(struct job *job)
{
	const struct policy *policy = job->plan.policy;
	HOLD(&job->lock);
	bool is_idle = policy->limits.idle_timeout > 0 && job->commands.busy == 0 &&
	               job->deadlines.fileops_calls == 0 && !job->record.row.is_paused;
	int64_t due = MIN(job->deadlines.timeout_deadline, job->deadlines.lifetime_deadline);
	int64_t idle_due =
		is_idle ? job->deadlines.idle_since + policy->limits.idle_timeout : NEVER;
	if (clock_steady() >= job->deadlines.timeout_deadline)
		time_out(job, END_TIMEOUT, "timed out after", policy->limits.timeout);
	else if (clock_steady() >= due)
		time_out(job, END_TIMEOUT, "outlived its lifetime of", job->deadlines.lifetime);
	else if (clock_steady() >= idle_due)
		time_out(job, END_IDLE, "no command ran for", policy->limits.idle_timeout);
	return job->state.outcome.end_reason == END_NONE ? MIN(due, idle_due) : 0;
}

/* Returns once the job is ending: true if no process is left. */
static bool watch_sandbox(struct job *job)
{
	for (;;) {
		eventfd_read(job->state.wake_fd, &(eventfd_t){ 0 });
		mutex_lock(&job->sandbox.lock);
		bool is_empty = collect_exits(job);
		int64_t refresh_due = sandbox_refresh_if_due(job->sandbox.handle);
		mutex_unlock(&job->sandbox.lock);
		int64_t deadline = check_deadlines(job);
		if (deadline == 0)
			return is_empty;
		struct pollfd waits[] = { { job->state.wake_fd, POLLIN },
			                  { sandbox_fd(job->sandbox.handle), POLLIN } };
		poll(waits, ARRAY_SIZE(waits), clock_poll_timeout(MIN(deadline, refresh_due)));
	}
}

/* A program that exits by itself just closes its files. Files that are open when the daemon kills
 * it are incomplete. */
static void mark_open_files_incomplete(struct job *job)
{
	HOLD(&job->sandbox.lock);
	job_wait_for_releases(job);
	volume_mark_incomplete(job->files.artifacts, ALL_COMMANDS);
	collect_exits(job);
}

static void kill_commands(struct job *job)
{
	HOLD(&job->sandbox.lock);
	sandbox_kill(job->sandbox.handle, ALL_COMMANDS);
}

static size_t count_running_commands(struct job *job)
{
	HOLD(&job->lock);
	size_t count = 0;
	LIST_EACH (link, &job->commands.list) {
		const struct job_command *command = CONTAINER_OF(link, struct job_command, link);
		count += command->status.pid > 0 && !command->exited;
	}
	return count;
}

/* Init finds the causes of a failure as a command exits, so the commands are killed before init is.
 * Their exits aren't delivered, since their outcome is the job's. */
static void collect_causes_of_timeout(struct job *job)
{
	HOLD(&job->sandbox.lock);
	struct sandbox *sandbox = job->sandbox.handle;
	size_t running = count_running_commands(job);
	sandbox_kill(sandbox, ALL_COMMANDS);
	for (int64_t deadline = clock_steady() + CAUSES_TIMEOUT; running > 0;) {
		struct error err;
		struct sandbox_exit exit;
		int rc = sandbox_check_exit(sandbox, &exit, &err);
		if (rc < 0 || clock_steady() >= deadline)
			return;
		if (rc == 0) {
			poll(&(struct pollfd){ sandbox_fd(sandbox), POLLIN }, 1,
			     clock_poll_timeout(deadline));
			continue;
		}
		running--;
		HOLD(&job->lock);
		struct job_command *command = find_command(job, exit.number);
		if (command)
			command->failure_causes = exit.causes;
	}
}

/* A manifest may name source files that vanish with the sandbox. Only a job that exited or was
 * finished waits for their hashes, and its processes are killed first. A failure here recurs in
 * job_finalize()'s flush. */
static void hash_manifest_sources(struct job *job, bool is_empty)
{
	enum end_reason end_reason = job_end_reason(job);
	if (!is_empty)
		kill_commands(job);
	if (end_reason != END_EXITED && end_reason != END_FINISHED)
		return;
	volume_wait_for_writers(job->files.artifacts, ALL_COMMANDS);
	IGNORE_RESULT(publisher_flush(job->files.publisher, NULL));
}

static void end_sandbox(struct job *job, bool is_empty)
{
	if (is_empty)
		volume_wait_for_writers(job->files.artifacts, ALL_COMMANDS);
	else
		mark_open_files_incomplete(job);
	if (job_end_reason(job) == END_TIMEOUT)
		collect_causes_of_timeout(job);
	if (publisher_wants_reader(job->files.publisher))
		hash_manifest_sources(job, is_empty);
	job_teardown(job);
}

static void await_commands(struct job *job)
{
	HOLD(&job->lock);
	job_enter_phase(job, PHASE_QUIESCED);
	while (job->commands.busy > 0 || job->commands.logging > 0)
		cond_wait(&job->changed, &job->lock);
}

void *job_run(void *argument)
{
	struct job *job = argument;
	struct jobs *jobs = job->jobs;
	struct error err;
	pthread_setname_np(pthread_self(), "job");
	/* This call locks the job, and so also waits until its admission is over. */
	job->record.limit_hits = job_get_limit_hits(job);
	mount_refresh_lists(jobs->mount);

	int rc = job_build(job, &err);
	if (rc < 0 && job->sandbox.was_built)
		job_fail(job, END_STORE_ERROR, &err);
	else if (rc < 0)
		job_fail_setup(job, &err);
	if (job->sandbox.was_built)
		end_sandbox(job, watch_sandbox(job));
	volume_wait_for_writers(job->files.artifacts, ALL_COMMANDS);
	if (job_writable_root(job))
		volume_wait_for_writers(job->files.root, ALL_COMMANDS);
	await_commands(job);
	job_finalize(job);
	job_leave_thread(job);
	return NULL;
}
