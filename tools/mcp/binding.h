/* binding.h - which sandbox the tools work in, and which other sandboxes a call may name.
 *
 * When the server binds a job, it labels the job with the conversation and the time. The server
 * attaches to a running job, or lets a call name it, only if the job has exactly the grants that
 * this server would give a new one. The grants are checked once, so the sandbox stays usable if its
 * owner changes its policy later.
 *
 * A `sandbox` below is the daemon's result of a `sandbox` request.
 *
 * Locking:   call these without the server's lock.
 */
#pragma once

#include "tools/mcp/tool_call.h"

/* Makes a `sandbox` request about a job, with the extra fields of `more`, which it consumes. */
MUST_CHECK int binding_query_sandbox(struct tool_call *call, const char *job, json_t *more,
                                     json_t **out_sandbox, struct error *err);

/* Returns "running", "paused" or "ended". */
const char *binding_sandbox_state(const json_t *sandbox);

/* Returns the sandbox's description for the model, or NULL for no memory. */
json_t *binding_describe_sandbox(const json_t *sandbox);

/* Looks up a sandboxId that the model gave. The sandbox may still fail binding_check_sandbox(). */
MUST_CHECK int binding_find_sandbox(struct tool_call *call, const char *id, json_t **out_sandbox,
                                    struct error *err);

/* Like binding_query_sandbox() for the sandbox `found`, but -EPERM if the server may not use it. */
MUST_CHECK int binding_check_sandbox(struct tool_call *call, const json_t *found, json_t *more,
                                     json_t **out_sandbox, struct error *err);

/* Returns the labels for a job that is being bound, or NULL for no memory. */
json_t *binding_labels(const struct mcp_server *server);

/* Appends the ids of the conversation's jobs, most recently bound first. */
MUST_CHECK int binding_list(struct tool_call *call, bool only_running, json_t *ids,
                            struct error *err);

/* Binds the sandbox to this call, and to later calls that name none. `replaced` is the token of the
 * ended sandbox whose files it started with, or NULL. */
MUST_CHECK int binding_set(struct tool_call *call, const json_t *sandbox, const char *replaced,
                           struct error *err);

/* Whether the call names no sandbox and could mean several. */
bool binding_is_ambiguous(struct tool_call *call);

/* Sets an error result that lists those sandboxes. The list is too long for a struct error. */
MUST_CHECK int binding_ambiguous_error(struct tool_call *call, json_t **out_result,
                                       struct error *err);

/* Ensures that the call has a sandbox: the one that it names, or else the server's, which may be
 * the conversation's sandbox from before a restart. Naming a sandbox doesn't modify it, and doesn't
 * change the server's binding. */
MUST_CHECK int binding_require(struct tool_call *call, struct error *err);

/* Returns a tool's `rc`, or a more helpful error if the sandbox's state caused the failure. */
MUST_CHECK int binding_explain_failure(struct tool_call *call, int rc, struct error *err);

/* Builds a request about the call's sandbox, with the extra fields of `more`, which it consumes. */
json_t *binding_request(const struct tool_call *call, const char *op, json_t *more);
