/* tool_call.h - one call of a tool, on a thread of its own.
 *
 * A model may send a write and the command that needs it together. So a call waits until those
 * before it have ended or let go, but for two seconds at most unless one of them is binding.
 */
#pragma once

#include "tools/jobfs/client/request.h"
#include "tools/mcp/tool_registry.h"
#include "tools/mcp/jsonrpc.h"

enum {
	CALLS_MAX = 64
};

struct call {
	struct server *server;
	const json_t *arguments; /* checked against the schema; may be NULL */
	json_t *progress_token;  /* may be NULL */
	struct binding binding;  /* the one that it names, or the server's as of its turn */
	int daemon;              /* the connection that it is waiting on, or -1 */

	/* For call.c. */
	struct asker asker;
	struct tool tool;
	json_t *parameters;
	struct list link;
	bool has_let_go, is_cancelled;
};

/* Borrows all. */
MUST_CHECK int call_start(struct server *server, const struct asker *asker, const struct tool *tool,
                          const json_t *parameters, struct error *err);

/* Such a call gets no answer, and what it has started is killed. */
void calls_cancel(struct server *server, const json_t *id);

/* Gives those in progress a moment, cancels the rest, and returns once all have ended. */
void calls_finish(struct server *server);

/* What follows is for the tools. Later calls needn't wait for this one any more. */
void call_let_go(struct call *call);

bool call_is_cancelled(struct call *call);

/* Whether the call may be of another conversation than the server's earlier calls. Under revision
 * 2026-07-28 a client may send all of its conversations to one server. */
bool call_is_stateless(const struct call *call);

/* As request_make(). A cancel ends it, and hangs the connection up. */
MUST_CHECK int call_ask(struct call *call, json_t *request, const struct receiver *receiver,
                        json_t **out_result, struct error *err);

/* An argument; NULL if it is absent or empty. */
const char *call_text(const struct call *call, const char *name);
