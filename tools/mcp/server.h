/* server.h - the state that the threads of the MCP server share.
 *
 * Locking:   one thread reads the requests, and each tool call has its own thread. The members
 *            before the locks are constant after startup. No thread holds both locks.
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
	char token[2 * TOKEN_BYTES + 1];                 /* "" for none */
	char artifacts_dir[ARTIFACTS_DIR_BYTES_MAX + 1]; /* "" for none */
	bool has_bash;
	bool is_replaced; /* it has ended, and a new sandbox started with its files */
};

struct mcp_server {
	const char *store, *prefix;
	const char *conversation;
	bool has_named_conversation; /* --conversation was given */
	json_t *options;             /* as mcp_protocol.h describes them */
	struct job_spec spec; /* decoded from `options`: what each new sandbox is asked to be */
	int workspace;        /* the directory of --workspace, or -1 */
	char *workspace_path;
	json_t *tool_registry; /* see tool_registry.h */

	MUTEX(RANK_MCP_STDOUT) stdout_lock; /* serializes writes to stdout */

	MUTEX(RANK_MCP_SERVER) lock; /* guards all members below */
	pthread_cond_t changed;
	struct list calls; /* the tool calls in progress, oldest first */
	size_t call_count;
	struct sandbox_binding binding; /* for the calls that name no sandbox */
	/* A struct sandbox_binding for each sandbox that the server has created or attached to, or
	 * has let a call name. Oldest first. */
	struct buffer bindings;
	struct buffer downloads; /* the files that download.c has saved in the workspace */
};

static inline json_int_t mcp_integer_or(const json_t *object, const char *key, json_int_t absent)
{
	const json_t *value = json_object_get(object, key);
	return json_is_number(value) ? (json_int_t)json_number_value(value) : absent;
}
