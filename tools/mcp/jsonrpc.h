/* jsonrpc.h - JSON-RPC, and the two eras of MCP: a handshake, or a version in each request. */
#pragma once

#include "tools/mcp/server.h"
#include "fs/base/buffer.h"
#include "fs/base/json_scan.h"

/* Returns at the end of stdin. */
void rpc_serve(struct server *server);

/* Whom an answer is for. */
struct asker {
	json_t *id;
	bool is_modern;
};

/* Any thread may call these. Each consumes its last argument. */
void rpc_answer(struct server *server, const struct asker *asker, json_t *result);
void rpc_notify(struct server *server, const char *method, json_t *parameters);

/* The messages on stdin, one to a line.
 *
 * Ownership: start with a zeroed reader. A line is valid until the next is asked for.
 */

#define MESSAGE_MAX (16 * MIB)

struct line {
	struct buffer text;    /* empty if it is past the limit */
	struct buffer outline; /* the same with all that is nested left out, to find the id in */
	uint64_t size;
	struct json_scan scan;
};

/* Skips blank lines and a byte order mark. False at the end. */
bool line_read(struct line *line);
