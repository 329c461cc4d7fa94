/* command_loop.c - a command's thread. It starts the command, relays its output, takes its
 * checkpoint, and stays for as long as something still reads or writes that output. */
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

/* How long `awaits_output` waits for output that goes through a child, as after `exec > >(tee
 * log)`. */
#define CHILD_OUTPUT_TIMEOUT (500 * MILLISECOND)

enum {
	/* Each barrier must be brief, but a checkpoint can afford to wait for a starved init. */
	BARRIER_TRIES = 25
};

/* What other threads have changed or requested. */
struct command_wakeup {
	enum job_phase phase;
	bool exited, kill;
	uint64_t signals;
};

static struct command_wakeup read_wakeup(struct job_command *command)
{
	eventfd_read(command->wake_fd, &(eventfd_t){ 0 });
	HOLD(&command->job->lock);
	struct command_wakeup wakeup = { command->job->state.phase, command->exited,
		                         command->kill_requested, command->signals };
	if (command->resized)
		console_resize(command->console, command->window);
	command->resized = false;
	command->signals = 0;
	return wakeup;
}

static void wake_log_followers(struct job *job)
{
	HOLD(&job->lock);
	followers_wake(job, FOLLOW_LOGS);
}

/* Relays output once some can move, or returns at a wake-up or the deadline. Returns whether
 * `other` is readable. */
static bool relay(struct job_command *command, int other, int64_t deadline)
{
	struct pollfd waits[CONSOLE_POLLFDS + 2] = { { other, POLLIN },
		                                     { command->wake_fd, POLLIN } };
	console_fill_pollfds(command->console, &waits[2]);
	if (poll(waits, ARRAY_SIZE(waits), clock_poll_timeout(deadline)) > 0 &&
	    console_process(command->console, &waits[2]))
		wake_log_followers(command->job);
	return waits[0].revents;
}

/* Records which files the command has open, since they are incomplete if the signal proves to end
 * it. */
static void forward_signals(struct job_command *command, uint64_t signals)
{
	struct job *job = command->job;
	struct sandbox *sandbox = job_lock_sandbox(job);
	if (!sandbox)
		return;
	job_wait_for_releases(job);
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
	job_wait_for_releases(job);
	volume_mark_incomplete(job->files.artifacts, command->status.number);
	sandbox_kill(sandbox, command->status.number);
	job_unlock_sandbox(job);
	command->outcome.end_reason = why;
	if (why == END_TIMEOUT)
		error_describe(&command->outcome.error, ETIMEDOUT, false, "timed out after %s",
		               duration_format(command->timeout).text);
}

static void record_exit(struct job_command *command)
{
	struct job *job = command->job;
	uint32_t number = command->status.number;
	if (command->outcome.end_reason != END_NONE) { /* We killed the command. */
		volume_wait_for_writers(job->files.artifacts, number);
		return;
	}
	bool ran_out_of_memory = command->exit_code != 0 &&
	                         job_get_limit_hits(job).oom_kills > command->limit_hits.oom_kills;
	command->outcome.end_reason = ran_out_of_memory ? END_OUT_OF_MEMORY : END_EXITED;
	command->outcome.exit_code = command->exit_code;
	if (died_of_forwarded_signal(command))
		volume_mark_recorded_incomplete(job->files.artifacts, number);
}

/* Relays output and signals until the command has exited, or its sandbox is gone. */
static void run_until_exit(struct job_command *command)
{
	int64_t deadline = command->timeout > 0 ? clock_steady() + command->timeout : NEVER;
	for (bool killed = false;; relay(command, -1, killed ? NEVER : deadline)) {
		struct command_wakeup wakeup = read_wakeup(command);
		if (wakeup.exited)
			record_exit(command);
		if (wakeup.exited || wakeup.phase >= PHASE_QUIESCED)
			return;
		if (wakeup.signals)
			forward_signals(command, wakeup.signals);
		if (!killed && (wakeup.kill || clock_steady() >= deadline)) {
			kill_for(command, wakeup.kill ? END_CANCELLED : END_TIMEOUT);
			killed = true;
		}
	}
}

static void wait_for_child_output(struct job_command *command)
{
	int64_t deadline = clock_steady() + CHILD_OUTPUT_TIMEOUT;
	while (console_is_logging(command->console) && clock_steady() < deadline &&
	       job_end_reason(command->job) == END_NONE) {
		eventfd_read(command->wake_fd, &(eventfd_t){ 0 });
		relay(command, -1, deadline);
	}
}

/* Waits until the mount has seen the command close its files. Returns false if the job is ending
 * instead. */
static bool wait_for_closes(struct job *job)
{
	bool passed = false;
	for (int tries = 0; !passed && tries < BARRIER_TRIES; tries++) {
		if (!job_lock_sandbox(job))
			return false;
		passed = job_wait_for_releases(job);
		job_unlock_sandbox(job);
	}
	return true;
}

/* Sets the outcome of a command that didn't get to end by itself. `finish` is a success for the
 * job, but not for such a command. */
static void inherit_outcome(struct job_command *command, bool with_job)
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

static void mark_not_busy(struct job *job)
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

/* The summary of a job that ends with the command it was made for is that command's too. */
static json_t *build_hints(struct job_command *command, bool last)
{
	struct job *job = command->job;
	json_t *hints = NULL;
	if (!command->ends_job)
		hints = limit_hints_build(job, &command->limit_hits, command->outcome.end_reason);
	AUTO_JSON json_t *of_failure = json_array();
	command_add_failure_hints(command, of_failure);
	json_array_extend(hints, of_failure);
	HOLD(&job->lock);
	if (command->ends_job || (command->first && last))
		job->record.failure_hints = json_deep_copy(of_failure);
	return hints;
}

/* Returns whether the command ends with its job, whose commit is then its own too. */
static bool run(struct job_command *command, json_t **out_hints)
{
	struct job *job = command->job;
	bool has_start_event = command_start_in_sandbox(command);
	if (command->status.started)
		run_until_exit(command);
	if (command->awaits_output && command->status.started && !command->terminal)
		wait_for_child_output(command);
	bool last = has_start_event ? !wait_for_closes(job) : job_end_reason(job) != END_NONE;
	if (last)
		job_await_phase(job, PHASE_QUIESCED);
	inherit_outcome(command, last);
	console_end_output(command->console);
	wake_log_followers(job);
	if (has_start_event)
		command_checkpoint_end(command, last);
	if (has_start_event)
		*out_hints = build_hints(command, last);
	mark_not_busy(job);
	return last;
}

/* A `run` exits as its job does, unless that would hide that its command was killed, or by which
 * signal. */
static const struct job_outcome *choose_outcome(const struct job_command *command, bool last)
{
	ASSERT_HELD(&command->job->lock);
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
	status->job_was_ending = job->state.outcome.end_reason != END_NONE;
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

static void mark_done(struct job_command *command, json_t *hints, bool last)
{
	bool output_truncated = console_has_pending_output(command->console);
	console_drop_reader(command->console);
	bool log_truncated =
		volume_usage(command->job->files.logs).limit_hits != command->limit_hits.logs;
	HOLD(&command->job->lock);
	command->limit_hints = hints ?: json_array();
	set_result(command, last);
	command->status.output_truncated = output_truncated;
	command->status.log_truncated = log_truncated;
	close_fd(&command->input);
	subscribers_notify(command);
}

/* Delivers the last output and marks the command done, and then goes on logging for background
 * processes. The pipes' reader may take its time, until someone wants the command or its job to
 * end. */
static void finish_output(struct job_command *command, json_t *hints, bool last)
{
	struct job *job = command->job;
	struct console *console = command->console;
	bool logging = true, done = false, has_time_limit = died_of_forwarded_signal(command);
	for (int64_t deadline = NEVER;;) {
		struct command_wakeup wakeup = read_wakeup(command);
		if (logging && (wakeup.phase >= PHASE_QUIESCED || !console_is_logging(console))) {
			stop_logging(command);
			logging = false;
		}
		bool stored = !last || wakeup.phase == PHASE_FINISHED;
		has_time_limit |= wakeup.kill || wakeup.signals;
		if (stored && has_time_limit && deadline == NEVER)
			deadline = clock_steady() + LAST_OUTPUT_TIMEOUT;
		if (!done && stored &&
		    (!console_has_pending_output(console) || clock_steady() >= deadline)) {
			mark_done(command, hints, last);
			done = true;
		}
		if (done && !logging)
			return;
		has_time_limit |= relay(command, has_time_limit ? -1 : job->state.cancel_fd,
		                        done ? NEVER : deadline);
	}
}

void *command_run(void *argument)
{
	struct job_command *command = argument;
	struct job *job = command->job;
	pthread_setname_np(pthread_self(), "command");
	json_t *hints = NULL;
	bool last = run(command, &hints);
	finish_output(command, hints, last);
	console_free(TAKE(command->console));

	mutex_lock(&job->lock);
	list_remove(&command->link);
	job->commands.open--;
	mutex_unlock(&job->lock);
	command_unref(command);
	job_leave_thread(job);
	return NULL;
}
