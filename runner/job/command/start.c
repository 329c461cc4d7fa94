/* Starting a command, on its own thread, once the sandbox is built and its turn has come. */
#include <string.h>
#include <sys/eventfd.h>

#include "fs/tree/attribution.h"
#include "runner/job/internal.h"

#define ROOM_RETRY_MILLISECONDS 10

static bool is_next(const struct job_command *command)
{
	LIST_EACH (link, &command->job->commands.list) {
		const struct job_command *other = CONTAINER_OF(link, struct job_command, link);
		if (!other->start_attempted)
			return other == command;
	}
	return false;
}

/* A signal ends a command that is still waiting. A job's first takes its job along, by a kill. */
static bool is_withdrawn(const struct job_command *command)
{
	return command->kill_requested || (command->signals && !command->first);
}

/* Commands start in the order of their numbers. False if this one is not to start at all. */
static bool await_turn(struct job_command *command)
{
	struct job *job = command->job;
	HOLD(&job->lock);
	while (!is_withdrawn(command) && (job->state.phase == PHASE_BUILDING || !is_next(command)))
		cond_wait(&job->changed, &job->lock);
	if (is_withdrawn(command) && command->signals)
		command->outcome =
			(struct job_outcome){ END_EXITED,
			                      EXIT_SIGNALLED + __builtin_ctzll(command->signals) };
	return !is_withdrawn(command);
}

static bool is_paused(struct job *job)
{
	HOLD(&job->lock);
	return job->record.row.is_paused;
}

/* A job can keep its init from a CPU. Waiting with the sandbox held would put off a kill. */
static struct sandbox *hold_when_ready(struct job_command *command)
{
	while (await_turn(command)) {
		struct sandbox *sandbox = job_lock_sandbox(command->job);
		if (!sandbox || (!is_paused(command->job) && sandbox_wait_writable(sandbox, 0)))
			return sandbox;
		job_unlock_sandbox(command->job);
		poll(NULL, 0, ROOM_RETRY_MILLISECONDS);
	}
	return NULL;
}

static void pass_turn(struct job_command *command, bool started)
{
	struct job *job = command->job;
	HOLD(&job->lock);
	command->start_attempted = true;
	command->status.started = started;
	eventfd_write(command->status_fd, 1);
	pthread_cond_broadcast(&job->changed);
}

static struct terminal_size count_in(struct job_command *command)
{
	struct job_log *logs = command->job->files.log_writers;
	uint64_t sizes[] = { job_log_size(&logs[0]), job_log_size(&logs[1]) };
	HOLD(&command->job->lock);
	memcpy(command->status.log_starts, sizes, sizeof(sizes));
	command->job->record.resource_usage.commands++;
	return command->terminal ? command->window : (struct terminal_size){ 0 };
}

/* The event comes first, or a quick command's files could come before it. */
static int start(struct job_command *command, struct sandbox *sandbox, struct error *err)
{
	struct job *job = command->job;
	struct terminal_size window = count_in(command);
	struct sandbox_command order = {
		.argv = (const char *const *)command->argv,
		.env = (const char *const *)command->env,
		.number = command->status.number,
		.workdir = command->workdir,
		.rows = window.rows,
		.columns = window.columns,
		.as_root = command->as_root,
	};
	memcpy(order.stdio, console_command_stdio(command->console), sizeof(order.stdio));
	command->limit_hits = job_get_limit_hits(job);
	publisher_add_command(job->files.publisher, order.number, order.argv);
	event_log_add(job->event_log, "command.started",
	              json_pack("{s:I, s:o}", "number", (json_int_t)order.number, "argv",
	                        record_argv(order.argv)));

	int terminal = -1;
	int rc = volume_begin_command(job->files.artifacts, order.number, err);
	if (rc == 0)
		rc = sandbox_start(sandbox, &order, &terminal, err);
	if (rc == 0 && (rc = console_connect(command->console, terminal, err)) < 0)
		sandbox_kill(sandbox, order.number);
	return rc;
}

bool command_start_in_sandbox(struct job_command *command)
{
	struct job *job = command->job;
	struct error err;
	if (await_turn(command)) {
		job_log_mark_gap(&job->files.log_writers[0]);
		job_log_mark_gap(&job->files.log_writers[1]);
		command_checkpoint_start(command);
	}
	struct sandbox *sandbox = hold_when_ready(command);
	int rc = sandbox ? start(command, sandbox, &err) : -ECANCELED;
	if (sandbox)
		job_unlock_sandbox(job);
	if (rc < 0 && rc != -ECANCELED) {
		command->outcome = (struct job_outcome){ END_REFUSED, .error = err };
		if (command->ends_job)
			job_fail(job, END_REFUSED, &err);
	}
	pass_turn(command, rc == 0);
	return sandbox != NULL;
}
