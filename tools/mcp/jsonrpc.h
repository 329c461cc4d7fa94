/* jsonrpc.h - JSON-RPC on stdin and stdout. A client gives its MCP version either in the
 * `initialize` handshake or, since revision 2026-07-28, in each request. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/json_scan.h"
#include "tools/mcp/server.h"

/* Serves requests until the end of stdin. */
void jsonrpc_serve(struct mcp_server *server);

/* Identifies the request that a reply answers. */
struct jsonrpc_origin {
	json_t *id;
	bool has_request_version; /* the request itself named its MCP version */
};

/* Any thread may call these. Each consumes its last argument. */
void jsonrpc_reply(struct mcp_server *server, const struct jsonrpc_origin *origin, json_t *result);
void jsonrpc_notify(struct mcp_server *server, const char *method, json_t *parameters);

/* jsonrpc_input.c: reads the messages on stdin, one to a line.
 *
 * Ownership: start with a zeroed struct jsonrpc_line. Its content is valid until the next read.
 */

#define JSONRPC_MESSAGE_MAX (16 * MIB)

struct jsonrpc_line {
	struct buffer text;    /* empty if the line exceeds JSONRPC_MESSAGE_MAX */
	struct buffer outline; /* the line without its nested values, for finding the id */
	uint64_t size;
	struct json_scan scan;
};

/* Reads the next line, skipping blank lines and a byte order mark. False at the end of stdin. */
bool jsonrpc_line_read(struct jsonrpc_line *line);
