/* mcp.c - `jobfs mcp`, which parses its options and executes jobfs-mcp. */
#include <string.h>
#include <sys/mman.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/job_options.h"
#include "tools/jobfs/mcp_protocol.h"

enum {
	PREFIX_MAX = 32 /* many clients take 64 characters for a tool's name */
};

static int set_prefix(struct invocation *call, const char *key, const char *prefix,
                      struct error *err)
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.";
	if (strlen(prefix) > PREFIX_MAX || prefix[strspn(prefix, allowed)])
		return error_msg(err, EINVAL, "may have up to %d letters, digits, '_', '-' and '.'",
		                 PREFIX_MAX);
	return option_set_json(call, key, json_string(prefix), err);
}

static int set_conversation(struct invocation *call, const char *key, const char *id,
                            struct error *err)
{
	if (strlen(id) > MCP_CONVERSATION_MAX ||
	    option_set_json(call, key, json_string(id), NULL) < 0)
		return error_msg(err, EINVAL, "must be UTF-8 of up to %d bytes",
		                 MCP_CONVERSATION_MAX);
	return 0;
}

static int allow_template(struct invocation *call, const char *key, const char *name,
                          struct error *err)
{
	return id_check("template name", name, err) ?: option_append(call, key, name, err);
}

static const struct option_spec options[] = {
	{ "--workspace", "DIR", "let the model download files into this directory", option_bytes,
	  "workspace" },
	{ "--conversation", "ID", "find the same sandbox again after a restart", set_conversation,
	  "conversation" },
	{ "--prefix", "P", "put this before each tool's name", set_prefix, "prefix" },
	{ "--allow-template", "NAME", "let the model choose this template, with all it grants",
	  allow_template, "allowed_templates" },
	{ 0 },
};

static int serve(const struct invocation *call, struct error *err)
{
	if (call->spec.id || call->spec.terminal) {
		output_message(
			"--id and --tty don't apply to the sandboxes of a model: leave them out");
		return EXIT_USAGE;
	}
	AUTO_FREE char *program = NULL;
	int rc = path_of_program(MCP_PROGRAM, &program, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *fields = job_spec_encode(&call->spec, 0);
	if (json_object_update(fields, call->request) < 0)
		return error_oom(err);
	AUTO_CLOSE int file = memfd_create("options", 0);
	if (file < 0 || json_dumpfd(fields, file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
	    dup2(file, MCP_OPTIONS_FD) < 0)
		return error_set(err, errno, "pass the options on");
	execl(program, program, call->store, NULL);
	return error_set(err, errno, "run '%s'", program);
}

const struct cli_command cmd_mcp = {
	.name = "mcp",
	.operands = "",
	.summary = "Give a model sandboxes, as an MCP server on stdin and stdout",
	.options = options,
	.takes_job_options = true,
	.run = serve,
};
