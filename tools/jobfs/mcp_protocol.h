/* mcp_protocol.h - how `jobfs mcp` starts the server, which is apart so that `jobfs` needn't load
 * libcrypto.
 *
 * Its one argument, if any, is the store. MCP_OPTIONS_FD is a file with the fields of a `run` (see
 * protocol.h) and workspace (bytes), conversation and prefix. They aren't arguments, since secrets
 * are among them.
 */
#pragma once

#define MCP_PROGRAM "jobfs-mcp"

enum {
	MCP_OPTIONS_FD = 3,
	MCP_CONVERSATION_MAX = 1024,
};
