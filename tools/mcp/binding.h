/* binding.h - which sandbox the tools work in, and which others they may.
 *
 * A job that a server has bound has labels that say for which conversation, and when. One that
 * runs is taken up, or named in a call, only if it was granted just what this server would grant a
 * new one. That is checked once: the sandbox stays usable if its owner changes its policy later.
 */
#pragma once

#include "tools/mcp/tool_call.h"

/* The daemon's `sandbox` for a job, with the fields of `more`, which it consumes. */
MUST_CHECK int binding_query_sandbox(struct tool_call *call, const char *job, json_t *more,
                                     json_t **out_sandbox, struct error *err);

/* Of such an answer: "running", "paused" or "ended". */
const char *binding_sandbox_state(const json_t *sandbox);

/* What a model is told of such an answer; NULL for no memory. */
json_t *binding_describe_sandbox(const json_t *sandbox);

/* Such an answer for a sandboxId that a model gave. It may still fail binding_check_sandbox(). */
MUST_CHECK int binding_find_sandbox(struct tool_call *call, const char *id, json_t **out_sandbox,
                                    struct error *err);

/* As binding_query_sandbox() for the job of an earlier answer, but -EPERM if the server may not use
 * it. */
MUST_CHECK int binding_check_sandbox(struct tool_call *call, const json_t *found, json_t *more,
                                     json_t **out_sandbox, struct error *err);

/* The labels of a job that is bound now; NULL for no memory. */
json_t *binding_labels(const struct mcp_server *server);

/* Appends the ids of the conversation's jobs, the one that was bound last first. */
MUST_CHECK int binding_list(struct tool_call *call, bool only_running, json_t *ids,
                            struct error *err);

/* Makes it the sandbox of the call, and of later calls that name none. `replaced` is the token of
 * the one whose files it went on with, or NULL. */
MUST_CHECK int binding_set(struct tool_call *call, const json_t *sandbox, const char *replaced,
                           struct error *err);

/* Whether the call names no sandbox and could mean several. The second gives the failure that lists
 * them, which is too long for a struct error. */
bool binding_is_ambiguous(struct tool_call *call);
MUST_CHECK int binding_ambiguous_error(struct tool_call *call, json_t **out_result,
                                       struct error *err);

/* Sees to it that the call has a sandbox: the one that it names, or else the server's, which may be
 * the conversation's from before a restart. Naming one changes neither it nor the server's. */
MUST_CHECK int binding_require(struct tool_call *call, struct error *err);

/* Passes a tool's result on. If its sandbox's state made it fail, the model is told so. */
MUST_CHECK int binding_explain_failure(struct tool_call *call, int rc, struct error *err);

/* A request about the call's sandbox, with the fields of `more`, which it consumes. */
json_t *binding_request(const struct tool_call *call, const char *op, json_t *more);
