/* server.h - what the threads of the MCP server share.
 *
 * One thread reads the requests, and each call of a tool has its own. Locks don't nest.
 */
#pragma once

#include <pthread.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/wire.h"
#include "fs/tree/catalog.h"
#include "runner/spec/job_spec.h"

/* A sandbox that the tools may work in. */
struct sandbox_binding {
	char token[2 * TOKEN_BYTES + 1]; /* "" for none */
	bool has_bash;
	bool is_replaced; /* it has ended, and another has gone on with its files */
};

struct mcp_server {
	const char *store, *prefix;
	const char *conversation;
	bool has_named_conversation; /* by --conversation */
	json_t *options;             /* as mcp_protocol.h describes them */
	struct job_spec spec; /* decoded from `options`: what each new sandbox is asked to be */
	int workspace;        /* -1 for none */
	char *workspace_path;
	json_t *tool_registry; /* see catalog.h */

	MUTEX(RANK_MCP_STDOUT) stdout_lock; /* to stdout */

	MUTEX(RANK_MCP_SERVER) lock; /* for all below */
	pthread_cond_t changed;
	struct list calls; /* in progress, oldest first */
	size_t call_count;
	struct sandbox_binding binding; /* for the calls that name no sandbox */
	struct buffer
		bindings; /* each that it has made, attached to or let a call name, oldest first */
	struct buffer downloads; /* for download.c: the files that it has made in the workspace */
};

static inline json_int_t mcp_integer_or(const json_t *object, const char *key, json_int_t absent)
{
	const json_t *value = json_object_get(object, key);
	return json_is_number(value) ? (json_int_t)json_number_value(value) : absent;
}
