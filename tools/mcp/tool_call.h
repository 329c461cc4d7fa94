/* tool_call.h - one call of a tool, on a thread of its own.
 *
 * A model may send a write and the command that needs it together. So a call waits until those
 * before it have ended or let go, but for two seconds at most unless one of them is binding.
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
	struct sandbox_binding binding; /* the one that it names, or the server's as of its turn */
	int daemon_fd;                  /* the connection that it is waiting on, or -1 */

	/* For call.c. */
	struct jsonrpc_origin origin;
	struct mcp_tool tool;
	json_t *parameters;
	struct list link;
	bool has_yielded, is_cancelled;
};

/* Borrows all. */
MUST_CHECK int tool_call_start(struct mcp_server *server, const struct jsonrpc_origin *origin,
                               const struct mcp_tool *tool, const json_t *parameters,
                               struct error *err);

/* Such a call gets no answer, and what it has started is killed. */
void tool_call_cancel(struct mcp_server *server, const json_t *id);

/* Gives those in progress a moment, cancels the rest, and returns once all have ended. */
void tool_call_finish_all(struct mcp_server *server);

/* What follows is for the tools. Later calls needn't wait for this one any more. */
void tool_call_yield(struct tool_call *call);

bool tool_call_is_cancelled(struct tool_call *call);

/* Whether the call may be of another conversation than the server's earlier calls. Under revision
 * 2026-07-28 a client may send all of its conversations to one server. */
bool tool_call_is_stateless(const struct tool_call *call);

/* As request_make(). A cancel ends it, and hangs the connection up. */
MUST_CHECK int tool_call_request(struct tool_call *call, json_t *request,
                                 const struct reply_handlers *receiver, json_t **out_result,
                                 struct error *err);

/* An argument; NULL if it is absent or empty. */
const char *tool_call_string_argument(const struct tool_call *call, const char *name);
