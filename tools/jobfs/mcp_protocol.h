/* mcp_protocol.h - how `jobfs mcp` starts the server, which is a separate program so that `jobfs`
 * needn't load libcrypto.
 *
 * The server's one argument, if any, is the store. MCP_OPTIONS_FD is a file with one JSON object:
 * an encoded job specification (see job_spec.h), plus workspace (wire bytes), conversation, prefix
 * and allowed_templates. These aren't arguments, since they include secrets.
 */
#pragma once

#define MCP_PROGRAM "jobfs-mcp"

enum {
	MCP_OPTIONS_FD = 3,
	MCP_CONVERSATION_MAX = 1024,
};
