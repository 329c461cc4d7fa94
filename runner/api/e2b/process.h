/* process.h - E2B's processes, which are the commands that were started through its API.
 *
 * A process outlives the call that started it, and clients come and go. It has no state here: the
 * command's annotation holds {config, tag?, pty}, and each client's stream is a subscriber.
 *
 * Locking: any thread may call, and no call waits.
 */
#pragma once

#include "runner/api/e2b/connectrpc.h"
#include "runner/api/e2b/internal.h"
#include "runner/job/command/subscriber.h"

/* Returns the annotation for a new process, or NULL for no memory. `config` is what List shows, and
 * `tag`, which may be NULL, is a name to find the process by. */
json_t *process_annotation(const json_t *config, const char *tag, bool has_terminal);
bool process_has_terminal(const struct job_command *command);

struct process_selector {
	uint32_t pid;
	const char *tag; /* Used instead of the pid, unless it is NULL. */
};

/* Finds a running process of the call's sandbox, and hands you a reference to its command. */
MUST_CHECK int process_find(struct http_call *call, const struct process_selector *selector,
                            struct job_command **out_command, struct error *err);

/* Returns an array of {pid, tag, config} for the running processes, or NULL for no memory. */
json_t *processes_describe(struct http_call *call);

/* Replies with a stream of the process's events, from `start` to `end`. Takes the subscriber over,
 * after a failure too. */
MUST_CHECK int process_reply_events(struct http_call *call, struct command_subscriber *subscriber,
                                    struct error *err);

/* The fields that the requests about processes share. */
extern const struct json_field process_selector_fields[]; /* For a struct process_selector. */
extern const struct json_field process_terminal_fields[]; /* For a struct terminal_size. */
