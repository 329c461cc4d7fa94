/* tool_registry.h - the tools and the instructions, as tools.json has them.
 *
 * In that file, an '@' stands for the prefix of the tools' names, and each tool takes the
 * `sharedProperties` beside its own.
 */
#pragma once

#include "tools/mcp/server.h"

struct tool_call;

/* Sets *out_result, or fails with an error whose text the model gets. */
typedef int tool_handler(struct tool_call *call, json_t **out_result, struct error *err);

struct mcp_tool {
	const json_t *schema;
	tool_handler *handle;
};

json_t *tool_registry_load(const char *prefix); /* NULL for no memory */
MUST_CHECK int tool_registry_find(const struct mcp_server *server, const char *name,
                                  struct mcp_tool *out_tool, struct error *err);

/* Checks the arguments against the tool's schema. A null counts as absent, and no string but
 * `content` may contain a NUL. */
MUST_CHECK int tool_registry_check_arguments(const struct mcp_tool *tool, const json_t *arguments,
                                             struct error *err);

/* sandboxes.c */
tool_handler tool_create, tool_list, tool_info, tool_kill, tool_set_timeout, tool_get_port_url;
/* commands.c */
tool_handler tool_commands_run, tool_commands_kill;
/* files.c */
tool_handler tool_files_write, tool_files_read;
/* download.c */
tool_handler tool_files_download;
/* listings.c */
tool_handler tool_files_list, tool_artifacts_list;
