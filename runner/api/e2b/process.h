/* process.h - the commands that were started through E2B's API, which clients come and go from.
 *
 * Each has a thread that hands its output to whoever listens. With nobody there it is dropped, and
 * the job's logs alone have it. A listener that is behind holds the command up, as a pipe would.
 *
 * Ownership: processes_new() hands you the set, or NULL for no memory. processes_free() waits for
 *            the last to end; NULL is fine. process_find() hands you a reference and
 *            process_release() drops it; NULL is fine.
 * Locking:   any thread may call, and only processes_free() waits.
 */
#pragma once

#include "runner/api/e2b/connectrpc.h"
#include "runner/api/e2b/internal.h"
#include "runner/job/command/command.h"

enum {
	PROCESS_SUBSCRIBERS_MAX = 16
};

struct e2b_processes;
struct e2b_process;

struct e2b_processes *processes_new(struct jobs *jobs);
void processes_free(struct e2b_processes *processes);

struct process_params {
	struct command_request command;
	const json_t *config; /* as it is to be listed */
	const char *tag;      /* a name to find it by; may be NULL */
	bool has_stdin;
};

/* Both give a stream of its events, from `start` to `end`, for connectrpc_reply_stream(). */
MUST_CHECK int process_start(struct e2b_processes *processes, const struct catalog_entry *job,
                             const struct process_params *order,
                             struct connectrpc_stream *out_stream, struct error *err);
MUST_CHECK int process_subscribe(struct e2b_process *process, struct connectrpc_stream *out_stream,
                                 struct error *err);

struct process_selector {
	uint32_t pid;
	const char *tag; /* in the place of the pid, unless it is NULL */
};

/* Of those that run. */
MUST_CHECK int process_find(struct e2b_processes *processes, const struct catalog_entry *job,
                            const struct process_selector *selector,
                            struct e2b_process **out_process, struct error *err);
void process_release(struct e2b_process *process);

static inline void process_cleanup(struct e2b_process **process)
{
	process_release(*process);
}

#define AUTO_PROCESS CLEANUP(process_cleanup)

/* An array of {pid, tag, config}; NULL for no memory. */
json_t *processes_describe(struct e2b_processes *processes, const struct catalog_entry *job);

/* These are borrowed. The descriptor is readable once it has ended. */
struct job_command *process_command(const struct e2b_process *process);
int process_end_fd(const struct e2b_process *process);
bool process_has_terminal(const struct e2b_process *process);

/* Gives a descriptor that doesn't block, to write its input to and to close. */
MUST_CHECK int process_open_input(struct e2b_process *process, struct error *err);
void process_close_input(struct e2b_process *process);

/* The parts that the requests about processes share. */

extern const struct json_field process_selector_fields[]; /* of a struct process_selector */
extern const struct json_field process_terminal_fields[]; /* of a struct terminal_size */
