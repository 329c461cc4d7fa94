/* A command's thread: it starts the command, moves its output, has it wrapped up, and stays for as
 * long as something still reads or writes that output. */
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

/* How long the reader of a command that was told to end has to take the last of its output. */
#define LAST_OUTPUT_TIMEOUT (2 * SECOND)

/* For output that goes through a child, as after `exec > >(tee log)`. */
#define CHILD_OUTPUT_TIMEOUT (500 * MILLISECOND)

enum {
	/* Of a barrier, which must be brief, for a wrap-up, which can wait for a starved init. */
	BARRIER_TRIES = 25
};

/* What other threads have for this one. */
struct orders {
	enum job_phase phase;
	bool exited, kill;
	uint64_t signals;
};

static struct orders take_orders(struct job_command *command)
{
	eventfd_read(command->wake_fd, &(eventfd_t){ 0 });
	HOLD(&command->job->lock);
	struct orders orders = { command->job->state.phase, command->exited,
		                 command->kill_requested, command->signals };
	if (command->resized)
		console_resize(command->console, command->window);
	command->resized = false;
	command->signals = 0;
	return orders;
}

static void tell_of_logs(struct job *job)
{
	HOLD(&job->lock);
	followers_wake(job, FOLLOW_LOGS);
}

/* Waits for output to move, new orders or the deadline. Returns whether `other` is readable. */
static bool relay(struct job_command *command, int other, int64_t deadline)
{
	struct pollfd waits[CONSOLE_POLLFDS + 2] = { { other, POLLIN },
		                                     { command->wake_fd, POLLIN } };
	console_fill_pollfds(command->console, &waits[2]);
	if (poll(waits, ARRAY_SIZE(waits), clock_poll_timeout(deadline)) > 0 &&
	    console_process(command->console, &waits[2]))
		tell_of_logs(command->job);
	return waits[0].revents;
}

/* Files that are open when a signal comes are cut off if it proves to be the command's end. */
static void forward(struct job_command *command, uint64_t signals)
{
	struct job *job = command->job;
	struct sandbox *sandbox = job_lock_sandbox(job);
	if (!sandbox)
		return;
	job_barrier(job);
	volume_record_writers(job->files.artifacts, command->status.number);
	command->forwarded |= signals;
	for (int signal = 1; signal <= SIGNAL_MAX; signal++)
		if (signals >> signal & 1)
			sandbox_signal(sandbox, command->status.number, signal);
	job_unlock_sandbox(job);
}

static bool died_of_forwarded_signal(const struct job_command *command)
{
	int signal = command->outcome.exit_code - EXIT_SIGNALLED;
	return signal > 0 && signal <= SIGNAL_MAX && (command->forwarded >> signal & 1);
}

static void kill_for(struct job_command *command, enum end_reason why)
{
	struct job *job = command->job;
	struct sandbox *sandbox = job_lock_sandbox(job);
	if (!sandbox)
		return;
	job_barrier(job);
	volume_mark_incomplete(job->files.artifacts, command->status.number);
	sandbox_kill(sandbox, command->status.number);
	job_unlock_sandbox(job);
	command->outcome.end_reason = why;
	if (why == END_TIMEOUT)
		error_describe(&command->outcome.error, ETIMEDOUT, false, "timed out after %s",
		               duration_format(command->timeout).text);
}

static void take_exit(struct job_command *command)
{
	struct job *job = command->job;
	uint32_t number = command->status.number;
	if (command->outcome.end_reason != END_NONE) { /* we killed it */
		volume_wait_for_writers(job->files.artifacts, number);
		return;
	}
	bool starved = command->exit_code != 0 &&
	               job_get_limit_hits(job).oom_kills > command->limit_hits.oom_kills;
	command->outcome.end_reason = starved ? END_OUT_OF_MEMORY : END_EXITED;
	command->outcome.exit_code = command->exit_code;
	if (died_of_forwarded_signal(command))
		volume_mark_recorded_incomplete(job->files.artifacts, number);
}

/* Returns when it has exited, or its sandbox is gone. */
static void watch(struct job_command *command)
{
	int64_t deadline = command->timeout > 0 ? clock_steady() + command->timeout : NEVER;
	for (bool killed = false;; relay(command, -1, killed ? NEVER : deadline)) {
		struct orders orders = take_orders(command);
		if (orders.exited)
			take_exit(command);
		if (orders.exited || orders.phase >= PHASE_QUIESCED)
			return;
		if (orders.signals)
			forward(command, orders.signals);
		if (!killed && (orders.kill || clock_steady() >= deadline)) {
			kill_for(command, orders.kill ? END_CANCELLED : END_TIMEOUT);
			killed = true;
		}
	}
}

static void await_output(struct job_command *command)
{
	int64_t deadline = clock_steady() + CHILD_OUTPUT_TIMEOUT;
	while (console_is_logging(command->console) && clock_steady() < deadline &&
	       job_end_reason(command->job) == END_NONE) {
		eventfd_read(command->wake_fd, &(eventfd_t){ 0 });
		relay(command, -1, deadline);
	}
}

/* Waits until we have heard of the files that it closed. False if the job is ending instead. */
static bool await_closes(struct job *job)
{
	bool heard = false;
	for (int tries = 0; !heard && tries < BARRIER_TRIES; tries++) {
		if (!job_lock_sandbox(job))
			return false;
		heard = job_barrier(job);
		job_unlock_sandbox(job);
	}
	return true;
}

/* Of a command that didn't get to end by itself. `finish` is a success for the job alone. */
static void share_fate(struct job_command *command, bool with_job)
{
	struct job_outcome *outcome = &command->outcome;
	if (outcome->end_reason != END_NONE)
		return;
	HOLD(&command->job->lock);
	if (with_job)
		*outcome = command->job->state.outcome;
	if (!with_job || outcome->end_reason == END_EXITED || outcome->end_reason == END_FINISHED ||
	    outcome->end_reason == END_OUT_OF_MEMORY)
		*outcome = (struct job_outcome){ END_CANCELLED };
}

static void stop_being_busy(struct job *job)
{
	HOLD(&job->lock);
	job->commands.busy--;
	job->deadlines.idle_since = clock_steady();
	eventfd_write(job->state.wake_fd, 1);
	pthread_cond_broadcast(&job->changed);
}

static void stop_logging(struct job_command *command)
{
	struct job *job = command->job;
	console_drain(command->console);
	HOLD(&job->lock);
	job->commands.logging--;
	followers_wake(job, FOLLOW_LOGS);
	pthread_cond_broadcast(&job->changed);
}

/* Returns whether the command ends with its job, whose commit is then its own too. */
static bool run(struct job_command *command, json_t **out_notes)
{
	struct job *job = command->job;
	bool announced = command_start_in_sandbox(command);
	if (command->status.started)
		watch(command);
	if (command->awaits_output && command->status.started && !command->terminal)
		await_output(command);
	bool last = announced ? !await_closes(job) : job_end_reason(job) != END_NONE;
	if (last)
		job_await_phase(job, PHASE_QUIESCED);
	share_fate(command, last);
	console_end_reader(command->console);
	tell_of_logs(job);
	if (announced)
		command_checkpoint_end(command, last);
	if (announced && !command->ends_job)
		*out_notes =
			limit_hints_build(job, &command->limit_hits, command->outcome.end_reason);
	stop_being_busy(job);
	return last;
}

/* With the job locked. A `run` exits as its job does, unless that would hide that its command
 * was killed, or by which signal. */
static const struct job_outcome *choose_outcome(const struct job_command *command, bool last)
{
	const struct job_outcome *own = &command->outcome, *jobs = &command->job->state.outcome;
	bool signalled_early = !command->status.started && own->end_reason == END_EXITED;
	if (last && jobs->end_reason == END_STORE_ERROR)
		return jobs;
	return command->ends_job && jobs->end_reason != END_FINISHED && !signalled_early ? jobs
	                                                                                 : own;
}

static void set_result(struct job_command *command, bool last)
{
	const struct job *job = command->job;
	const struct job_outcome *outcome = choose_outcome(command, last);
	struct command_status *status = &command->status;
	status->done = true;
	status->ended_job = command->ends_job || (command->first && last);
	status->exit_code = outcome_exit_code(outcome);
	if (status->exit_code == EXIT_JOBFS_FAILED && outcome->error.code)
		status->failure = outcome->error;
	else if (outcome->end_reason == END_TIMEOUT)
		limit_hints_add(command->limit_hints, "the %s %s",
		                job->state.outcome.end_reason == END_TIMEOUT ? "job" : "command",
		                outcome->error.text);
	else if (last && outcome->end_reason != END_EXITED &&
	         outcome->end_reason != END_OUT_OF_MEMORY)
		limit_hints_add(command->limit_hints,
		                "the command was killed, since its job ended (%s)",
		                outcome_reason(&job->state.outcome));
	job_redact_store_path(job, &status->failure);
}

static void conclude(struct job_command *command, json_t *notes, bool last)
{
	bool output_cut = console_has_pending_output(command->console);
	console_drop_reader(command->console);
	bool log_cut =
		volume_usage(command->job->files.logs).limit_hits != command->limit_hits.logs;
	HOLD(&command->job->lock);
	command->limit_hints = notes ?: json_array();
	set_result(command, last);
	command->status.output_truncated = output_cut;
	command->status.log_truncated = log_cut;
	eventfd_write(command->status_fd, 1);
}

/* A reader may take its time, until someone wants the command or its job to end. */
static void deliver(struct job_command *command, json_t *notes, bool last)
{
	struct job *job = command->job;
	struct console *console = command->console;
	bool logging = true, done = false, hurried = died_of_forwarded_signal(command);
	for (int64_t deadline = NEVER;;) {
		struct orders orders = take_orders(command);
		if (logging && (orders.phase >= PHASE_QUIESCED || !console_is_logging(console))) {
			stop_logging(command);
			logging = false;
		}
		bool stored = !last || orders.phase == PHASE_FINISHED;
		hurried |= orders.kill || orders.signals;
		if (stored && hurried && deadline == NEVER)
			deadline = clock_steady() + LAST_OUTPUT_TIMEOUT;
		if (!done && stored &&
		    (!console_has_pending_output(console) || clock_steady() >= deadline)) {
			conclude(command, notes, last);
			done = true;
		}
		if (done && !logging)
			return;
		hurried |= relay(command, hurried ? -1 : job->state.cancel_fd,
		                 done ? NEVER : deadline);
	}
}

void *command_run(void *argument)
{
	struct job_command *command = argument;
	struct job *job = command->job;
	pthread_setname_np(pthread_self(), "command");
	json_t *notes = NULL;
	bool last = run(command, &notes);
	deliver(command, notes, last);
	console_free(TAKE(command->console));

	mutex_lock(&job->lock);
	list_remove(&command->link);
	job->commands.open--;
	mutex_unlock(&job->lock);
	command_unref(command);
	job_leave_thread(job);
	return NULL;
}
