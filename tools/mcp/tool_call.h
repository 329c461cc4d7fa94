/* tool_call.h - one call of a tool, on a thread of its own.
 *
 * A model may send a write together with the command that needs it. So a call waits until all
 * earlier calls have ended or yielded: for two seconds at most, unless one of them is
 * sandbox_create.
 *
 * Ownership: a call's thread frees the call.
 * Locking:   the server's lock guards daemon_fd, link, has_yielded and is_cancelled. Call these
 *            functions without it.
 */
#pragma once

#include "tools/jobfs/client/request.h"
#include "tools/mcp/jsonrpc.h"
#include "tools/mcp/tool_registry.h"

enum {
	TOOL_CALLS_MAX = 64
};

struct tool_call {
	struct mcp_server *server;
	const json_t *arguments;        /* checked against the schema; may be NULL */
	json_t *progress_token;         /* may be NULL */
	struct sandbox_binding binding; /* the sandbox that the call names, or else the server's */
	int daemon_fd;                  /* the connection that the call waits on, or -1 */

	/* Private to tool_call.c. */
	struct jsonrpc_origin origin;
	struct mcp_tool tool;
	json_t *parameters;
	struct list link;
	bool has_yielded, is_cancelled;
};

/* Starts the call's thread, which sends the reply. The arguments are borrowed. */
MUST_CHECK int tool_call_start(struct mcp_server *server, const struct jsonrpc_origin *origin,
                               const struct mcp_tool *tool, const json_t *parameters,
                               struct error *err);

/* Cancels the call with this request id. It gets no reply, and what it has started is killed. */
void tool_call_cancel(struct mcp_server *server, const json_t *id);

/* Waits briefly for the calls in progress, cancels the rest, and returns once all have ended. */
void tool_call_finish_all(struct mcp_server *server);

/* The functions below are for the tools' handlers. */

/* Lets later calls start without waiting for this call. */
void tool_call_yield(struct tool_call *call);

bool tool_call_is_cancelled(struct tool_call *call);

/* Whether the call may belong to another conversation than the server's earlier calls. Under
 * revision 2026-07-28 a client may send all of its conversations to one server. */
bool tool_call_is_stateless(const struct tool_call *call);

/* Like request_make(), but cancelling the call shuts the connection down and ends the request. */
MUST_CHECK int tool_call_request(struct tool_call *call, json_t *request,
                                 const struct reply_handlers *handlers, json_t **out_result,
                                 struct error *err);

/* Returns a string argument, or NULL if it is absent or empty. */
const char *tool_call_string_argument(const struct tool_call *call, const char *name);
