/* rpc.h - JSON-RPC, and the two eras of MCP: a handshake, or a version in each request. */
#pragma once

#include "tools/mcp/server.h"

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
