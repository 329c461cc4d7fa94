/* binding.h - which sandbox the tools work in, and which others they may.
 *
 * A job that a server has bound has labels that say for which conversation, and when. One that
 * runs is taken up only if it was granted just what this server would grant a new one.
 */
#pragma once

#include "tools/mcp/call.h"

/* The daemon's `sandbox` for a job, with the fields of `more`, which it consumes. */
MUST_CHECK int sandbox_ask(struct call *call, const char *job, json_t *more, json_t **out_sandbox,
                           struct error *err);

/* Of such an answer: "running", "paused" or "ended". */
const char *sandbox_state(const json_t *sandbox);

/* The labels of a job that is bound now; NULL for no memory. */
json_t *binding_labels(const struct server *server);

/* Whether a job's record has those of this server's conversation. */
bool binding_is_ours(const struct server *server, const json_t *record);

/* Appends the ids of all such jobs, the one that was bound last first. */
MUST_CHECK int binding_list(struct call *call, bool only_running, json_t *ids, struct error *err);

void binding_set(struct call *call, const json_t *sandbox);

/* Sees to it that the call has one, which may be the conversation's from before a restart. */
MUST_CHECK int binding_require(struct call *call, struct error *err);

/* Passes a tool's result on. If its sandbox's state made it fail, the model is told so. */
MUST_CHECK int binding_explain(struct call *call, int rc, struct error *err);

/* A request about the call's sandbox, with the fields of `more`, which it consumes. */
json_t *binding_request(const struct call *call, const char *op, json_t *more);
