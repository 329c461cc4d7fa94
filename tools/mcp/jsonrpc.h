/* jsonrpc.h - JSON-RPC, and the two eras of MCP: a handshake, or a version in each request. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/json_scan.h"
#include "tools/mcp/server.h"

/* Returns at the end of stdin. */
void jsonrpc_serve(struct mcp_server *server);

/* Whom an answer is for. */
struct jsonrpc_origin {
	json_t *id;
	bool has_request_version;
};

/* Any thread may call these. Each consumes its last argument. */
void jsonrpc_reply(struct mcp_server *server, const struct jsonrpc_origin *origin, json_t *result);
void jsonrpc_notify(struct mcp_server *server, const char *method, json_t *parameters);

/* The messages on stdin, one to a line.
 *
 * Ownership: start with a zeroed reader. A line is valid until the next is asked for.
 */

#define JSONRPC_MESSAGE_MAX (16 * MIB)

struct jsonrpc_line {
	struct buffer text;    /* empty if it is past the limit */
	struct buffer outline; /* the same with all that is nested left out, to find the id in */
	uint64_t size;
	struct json_scan scan;
};

/* Skips blank lines and a byte order mark. False at the end. */
bool jsonrpc_line_read(struct jsonrpc_line *line);
