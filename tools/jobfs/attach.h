/* attach.h - standing in for a command that runs in a job: its streams, signals and status. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"
#include "tools/jobfs/command.h"

/* Sends a `run` or an `exec`, which it consumes, with `argv` as its command. Returns the exit
 * status for a command's `run`. If that is 0 for a detached command, out_result has the result. */
MUST_CHECK int attach_run_command(const struct invocation *call, json_t *request, char **argv,
                                  json_t **out_result, struct error *err);

/* Copying between our own stdio and the daemon's pipes.
 *
 * Our stdio is shared with the shell, so it is never made non-blocking. Instead each stream of a
 * job has a thread, which may block without holding up the others.
 *
 * Ownership: pumps_new() hands you the pumps, or NULL, and pumps_finish() ends them.
 */

struct pumps;

/* Copies all of a pipe to stdout or stderr, on the calling thread. */
MUST_CHECK int pump_copy(int pipe, int stdio_fd, struct error *err);

struct pumps *pumps_new(void);

/* Takes those of the job's stdin, stdout and stderr that aren't -1. SIGPIPE must be ignored. */
MUST_CHECK int pumps_start(struct pumps *pumps, int pipes[3], struct error *err);

/* Waits until the job's output has ended and is written. A reader that left early is no failure.
 * With `end_line`, ends the job's last line on stderr, so that ours can follow. Our terminal is
 * restored before that (see terminal.h). */
MUST_CHECK int pumps_finish(struct pumps *pumps, bool end_line, struct error *err);

/* Passing SIGINT, SIGTERM, SIGHUP and SIGQUIT on to a command, and our window's size.
 *
 * A thread of its own does it, so that it works however our output is blocked. The first SIGINT
 * or SIGTERM goes to the command, the second kills it, and the third ends this process.
 *
 * Ownership: signals_forward() hands you the forwarder and signals_stop() ends it.
 * Locking:   in between, only the forwarder sends on the wire.
 */

struct signal_forwarder;

/* Call it before any other thread is started. A signal that is ignored stays so. */
MUST_CHECK int signals_forward(struct wire *wire, struct signal_forwarder **out_forwarder,
                               struct error *err);

enum signal_cause {
	SIGNAL_CAUSE_NONE,
	SIGNAL_CAUSE_SIGNAL,
	SIGNAL_CAUSE_CTRL_C
};

/* Gives the signals their usual effect back. Says whether one of them is why the job ended with
 * this exit code. */
enum signal_cause signals_stop(struct signal_forwarder *forwarder, int exit_code);

/* Our own terminal, while a command has one of its own.
 *
 * Locking: any thread may call. A process has one terminal, so this state is the process's.
 */

/* {rows, columns, term?}; the first two are 0 if we have no terminal. NULL for no memory. */
json_t *terminal_describe(void);

/* If stdin is a terminal, has it pass every key on unchanged, Ctrl-C too, until it is restored. */
void terminal_make_raw(void);
void terminal_restore(void);

/* What is said on stderr once a job or a command has ended. */

/* Each takes a request's result. When quiet, only a failure of jobfs itself is told. */
void summary_print_job(const json_t *result, bool quiet);
void summary_print_command(const json_t *result, bool quiet);

/* Of a job's record or a result's `command`; 125 if it has none. */
int summary_exit_code(const json_t *record);

/* Whether summary_print_command() would print anything. */
bool summary_has_output(const json_t *result, bool quiet);
