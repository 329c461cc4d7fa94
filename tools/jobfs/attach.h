/* attach.h - attaches this process to a command in a job: its streams, signals and exit status. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"
#include "tools/jobfs/command.h"

/* Sends a `run` or `exec` request, which it consumes, with `argv` as its command. Returns the exit
 * status for jobfs, or a negative errno. For a detached command it returns 0 and sets *out_result.
 */
MUST_CHECK int attach_run_command(const struct invocation *call, json_t *request, char **argv,
                                  json_t **out_result, struct error *err);

/* pump.c: copies between our stdio and the daemon's pipes.
 *
 * Our stdio is shared with the shell, so it is never made non-blocking. Instead each stream of a
 * job has a thread, a pump, which may block without holding up the others.
 *
 * Ownership: pumps_new() returns the pumps, or NULL, and pumps_finish() frees them.
 */

struct pumps;

/* Copies all of a pipe to stdout or stderr, on the calling thread. */
MUST_CHECK int pump_copy(int pipe, int stdio_fd, struct error *err);

struct pumps *pumps_new(void);

/* Starts a pump for each of the job's stdin, stdout and stderr that isn't -1, and takes its
 * descriptor. SIGPIPE must be ignored. */
MUST_CHECK int pumps_start(struct pumps *pumps, int pipes[3], struct error *err);

/* Waits until the job's output has ended and is written, and restores our terminal. A reader that
 * left early is no failure. With `end_line`, it then ends the job's unfinished last line on stderr,
 * so that our own message can follow. */
MUST_CHECK int pumps_finish(struct pumps *pumps, bool end_line, struct error *err);

/* signals.c: forwards SIGINT, SIGTERM, SIGHUP, SIGQUIT and our window's size to a command.
 *
 * Forwarding has its own thread, so that it works while our output is blocked. The first SIGINT or
 * SIGTERM goes to the command, the second kills the command, and the third ends this process.
 *
 * Ownership: signals_forward() returns the forwarder, and signals_stop() frees it.
 * Locking:   between those calls, only the forwarder sends on the wire.
 */

struct signal_forwarder;

/* Starts forwarding. Call it before any other thread is started. An ignored signal stays ignored.
 */
MUST_CHECK int signals_forward(struct wire *wire, struct signal_forwarder **out_forwarder,
                               struct error *err);

enum signal_cause {
	SIGNAL_CAUSE_NONE,
	SIGNAL_CAUSE_SIGNAL,
	SIGNAL_CAUSE_CTRL_C
};

/* Stops forwarding and unblocks the signals. Returns whether a forwarded signal explains the
 * command's exit code. */
enum signal_cause signals_stop(struct signal_forwarder *forwarder, int exit_code);

/* terminal.c: our own terminal, while the command has a terminal in its sandbox.
 *
 * Locking:   any thread may call. A process has one terminal, so the state is global.
 */

/* Returns {rows, columns, term?}, or NULL for no memory. The size is 0 if we have no terminal. */
json_t *terminal_describe(void);

/* If stdin is a terminal, makes it pass on every key, Ctrl-C too, until terminal_restore(). */
void terminal_make_raw(void);
void terminal_restore(void);

/* summary.c: the summary on stderr after a job or a command has ended. */

/* Each takes a request's result. With `quiet`, only a failure of jobfs itself is printed. */
void summary_print_job(const json_t *result, bool quiet);
void summary_print_command(const json_t *result, bool quiet);

/* Returns the exit code in a job's record or in a result's `command`, or 125 if there is none. */
int summary_exit_code(const json_t *record);

/* Whether summary_print_command() would print anything. */
bool summary_has_output(const json_t *result, bool quiet);
