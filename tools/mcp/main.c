/* main.c - jobfs-mcp, which `jobfs mcp` becomes (see tools/jobfs/mcp_protocol.h). */
#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/mcp_protocol.h"
#include "tools/mcp/tool_call.h"

static int open_workspace(struct mcp_server *server, const json_t *name, struct error *err)
{
	AUTO_FREE char *path = wire_to_bytes(name);
	server->workspace_path = path ? realpath(path, NULL) : NULL;
	if (server->workspace_path)
		server->workspace = open(server->workspace_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return name && server->workspace < 0
	               ? error_set(err, errno, "--workspace: open '%s'", path ?: "")
	               : 0;
}

/* Reads the options. Also contacts the daemon, so that a store that can't be used is reported at
 * startup. */
static int init_server(struct mcp_server *server, struct error *err)
{
	json_t *options = server->options = json_loadfd(MCP_OPTIONS_FD, 0, NULL);
	if (!options)
		return error_msg(err, EINVAL, MCP_PROGRAM " is started by `jobfs mcp`");
	close(MCP_OPTIONS_FD);
	int rc = job_spec_decode(options, SET_BY_HOST, &server->spec, err);
	if (rc < 0)
		return rc;
	server->prefix = json_get_text_or_empty(options, "prefix");
	static char random_id[33]; /* a conversation id that no other server has */
	text_random(random_id, sizeof(random_id));
	server->conversation = json_get_text(options, "conversation") ?: random_id;
	server->has_named_conversation = server->conversation != random_id;
	server->tool_registry = tool_registry_load(server->prefix);
	if (!server->tool_registry)
		return error_oom(err);
	rc = open_workspace(server, json_object_get(options, "workspace"), err);
	if (rc < 0)
		return rc;
	return request_make(server->store, json_pack("{s:s}", "op", "status"), NULL, NULL, err);
}

int main(int argc, char **argv)
{
	static struct mcp_server server = { .workspace = -1 };
	struct error err;
	server.store = argc > 1 ? argv[1] : NULL;
	list_init(&server.calls);
	(void)signal(SIGPIPE, SIG_IGN);
	/* OpenSSL's cleanup at exit would free what a detached thread frees as it ends. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	if (init_server(&server, &err) < 0) {
		output_message("%s", err.text);
		return EXIT_FAILURE;
	}
	if (isatty(STDIN_FILENO))
		output_message(
			"this is a server for an MCP client to start: see docs/mcp.md, and end "
			"it with Ctrl-D");
	jsonrpc_serve(&server);
	tool_call_finish_all(&server);
	return EXIT_SUCCESS;
}
