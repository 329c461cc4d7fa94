/* rpc.h - the calls in a JSON-RPC or MCP body. Private to the folder. */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/wire.h"

#define MCP_TOOL_CALL "tools/call"

struct rpc_call {
	const char *method; /* NULL for the response to a call of the server's */
	const char *tool;   /* the params.name of a tools/call, or NULL */
};

/* Start it zeroed. */
struct rpc_body {
	struct buffer calls; /* of struct rpc_call: one, or a batch */
	json_t *document;    /* which they point into */
};

/* Returns why servers could read the body in another way, or in none; NULL if it is sound. */
const char *rpc_read(struct rpc_body *body, const char *text, size_t size);
void rpc_free(struct rpc_body *body);

/* 1 to 128 letters, digits, '_', '.' and '-', as MCP recommends. */
bool rpc_is_plain_name(const char *name);
