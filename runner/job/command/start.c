/* start.c - starts a command, on its own thread, once the sandbox is built and all earlier commands
 * have started. */
#include <string.h>

#include "fs/tree/attribution.h"
#include "runner/job/internal.h"

#define RETRY_MILLISECONDS 10

static bool is_next(const struct job_command *command)
{
	ASSERT_HELD(&command->job->lock);
	LIST_EACH (link, &command->job->commands.list) {
		const struct job_command *other = CONTAINER_OF(link, struct job_command, link);
		if (!other->start_attempted)
			return other == command;
	}
	return false;
}

/* A signal ends a command that hasn't started. For the command that a job was made for,
 * command_signal() requests a kill instead, which cancels the job. */
static bool is_cancelled(const struct job_command *command)
{
	return command->kill_requested || (command->signals && !command->first);
}

/* Waits until the command may start, since commands start in the order of their numbers. Returns
 * false if it is not to start at all. */
static bool wait_until_next(struct job_command *command)
{
	struct job *job = command->job;
	HOLD(&job->lock);
	while (!is_cancelled(command) && (job->state.phase == PHASE_BUILDING || !is_next(command)))
		cond_wait(&job->changed, &job->lock);
	if (is_cancelled(command) && command->signals)
		command->outcome =
			(struct job_outcome){ END_EXITED,
			                      EXIT_SIGNALLED + __builtin_ctzll(command->signals) };
	return !is_cancelled(command);
}

static bool is_paused(struct job *job)
{
	HOLD(&job->lock);
	return job->record.row.is_paused;
}

/* Locks the sandbox once its init can take a request and the job isn't paused. A job can starve its
 * init of CPU, and waiting with the sandbox locked would delay a kill. */
static struct sandbox *lock_sandbox_when_ready(struct job_command *command)
{
	while (wait_until_next(command)) {
		struct sandbox *sandbox = job_lock_sandbox(command->job);
		if (!sandbox || (!is_paused(command->job) && sandbox_wait_writable(sandbox, 0)))
			return sandbox;
		job_unlock_sandbox(command->job);
		poll(NULL, 0, RETRY_MILLISECONDS);
	}
	return NULL;
}

static void finish_start(struct job_command *command, bool started)
{
	struct job *job = command->job;
	HOLD(&job->lock);
	command->start_attempted = true;
	command->status.started = started;
	subscribers_notify(command);
	pthread_cond_broadcast(&job->changed);
}

static struct terminal_size record_start(struct job_command *command)
{
	struct job_log *logs = command->job->files.log_writers;
	uint64_t sizes[] = { job_log_size(&logs[0]), job_log_size(&logs[1]) };
	HOLD(&command->job->lock);
	memcpy(command->status.log_starts, sizes, sizeof(sizes));
	command->job->record.resource_usage.commands++;
	return command->terminal ? command->window : (struct terminal_size){ 0 };
}

/* Emits command.started first, or a quick command's artifact events could come before it. */
static int start(struct job_command *command, struct sandbox *sandbox, struct error *err)
{
	struct job *job = command->job;
	const struct image *image = job->plan.root.image;
	struct terminal_size window = record_start(command);
	struct sandbox_command params = {
		.argv = (const char *const *)command->argv,
		.env = (const char *const *)command->env,
		.number = command->status.number,
		.workdir = command->workdir,
		.rows = window.rows,
		.columns = window.columns,
		.user = command->user,
		.image_env = image ? image_info(image)->config.env : NULL,
	};
	memcpy(params.stdio, console_command_stdio(command->console), sizeof(params.stdio));
	command->limit_hits = job_get_limit_hits(job);
	publisher_add_command(job->files.publisher, params.number, params.argv);
	event_log_add(job->event_log, "command.started",
	              json_pack("{s:I, s:o}", "number", (json_int_t)params.number, "argv",
	                        record_argv(params.argv)));

	int terminal = -1;
	int rc = volume_begin_command(job->files.artifacts, params.number, err);
	if (rc == 0)
		rc = sandbox_start(sandbox, &params, &terminal, err);
	if (rc == 0 && (rc = console_connect(command->console, terminal, err)) < 0)
		sandbox_kill(sandbox, params.number);
	return rc;
}

bool command_start_in_sandbox(struct job_command *command)
{
	struct job *job = command->job;
	struct error err;
	if (wait_until_next(command)) {
		job_log_mark_gap(&job->files.log_writers[0]);
		job_log_mark_gap(&job->files.log_writers[1]);
		command_checkpoint_start(command);
	}
	struct sandbox *sandbox = lock_sandbox_when_ready(command);
	int rc = sandbox ? start(command, sandbox, &err) : -ECANCELED;
	if (sandbox)
		job_unlock_sandbox(job);
	if (rc < 0 && rc != -ECANCELED) {
		command->outcome = (struct job_outcome){ END_REFUSED, .error = err };
		if (command->ends_job)
			job_fail(job, END_REFUSED, &err);
	}
	finish_start(command, rc == 0);
	return sandbox != NULL;
}
