#include "tools/mcp/jsonrpc.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "fs/base/units.h"
#include "tools/mcp/tool_call.h"
#include "tools/mcp/tool_registry.h"
#include "tools/mcp/tool_result.h"

#define META "io.modelcontextprotocol/"
#define PER_REQUEST_VERSION "2026-07-28"

/* The versions that `initialize` negotiates, newest first. */
static const char *const handshake_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26",
	                                          "2024-11-05" };

enum rpc_code {
	PARSE_ERROR = -32700,
	INVALID_REQUEST = -32600,
	METHOD_NOT_FOUND = -32601,
	INVALID_PARAMS = -32602,
	INTERNAL_ERROR = -32603,
	UNSUPPORTED_VERSION = -32022,
};

enum {
	CACHE_MILLISECONDS = 3600000
};

struct session {
	struct mcp_server *server;
	bool is_initialized;
	struct jsonrpc_origin origin; /* of the message being handled */
	const json_t *parameters;
};

/* Ignores a failed write: the client has gone, and the end of stdin will stop the server. */
static void send_message(struct mcp_server *server, json_t *consumed)
{
	AUTO_JSON json_t *message = consumed;
	if (json_object_set_new(message, "jsonrpc", json_string("2.0")) < 0)
		return;
	AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
	HOLD(&server->stdout_lock);
	if (text && puts(text) >= 0)
		(void)fflush(stdout);
}

static void send_error(struct mcp_server *server, json_t *id, enum rpc_code code, const char *text,
                       json_t *data)
{
	send_message(server, json_pack("{s:O*, s:{s:i, s:o, s:o*}}", "id", id, "error", "code",
	                               code, "message", text_to_json(text), "data", data));
}

#define reply_error(session, code, ...)                                                            \
	({                                                                                         \
		struct error err_;                                                                 \
		error_describe(&err_, EINVAL, false, __VA_ARGS__);                                 \
		send_error((session)->server, (session)->origin.id, code, err_.text, NULL);        \
	})

static json_t *server_info(void)
{
	return json_pack("{s:s, s:s}", "name", "jobfs", "version", JOBFS_VERSION);
}

void jsonrpc_reply(struct mcp_server *server, const struct jsonrpc_origin *origin, json_t *result)
{
	if (origin->has_request_version &&
	    json_object_update_new(result, json_pack("{s:s, s:{s:o}}", "resultType", "complete",
	                                             "_meta", META "serverInfo", server_info())) <
	            0)
		json_decref(TAKE(result));
	if (result)
		send_message(server, json_pack("{s:O, s:o}", "id", origin->id, "result", result));
	else
		send_error(server, origin->id, INTERNAL_ERROR, "out of memory", NULL);
}

void jsonrpc_notify(struct mcp_server *server, const char *method, json_t *parameters)
{
	send_message(server, json_pack("{s:s, s:o}", "method", method, "params", parameters));
}

static void reply_cacheable(struct session *session, json_t *result)
{
	if (session->origin.has_request_version)
		json_object_update_new(result, json_pack("{s:i, s:s}", "ttlMs", CACHE_MILLISECONDS,
		                                         "cacheScope", "private"));
	jsonrpc_reply(session->server, &session->origin, result);
}

static json_t *list_versions(void)
{
	json_t *versions = json_pack("[s]", PER_REQUEST_VERSION);
	for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
		json_array_append_new(versions, json_string(handshake_versions[i]));
	return versions;
}

static void initialize(struct session *session)
{
	const char *wanted = json_get_text(session->parameters, "protocolVersion"),
		   *version = handshake_versions[0];
	if (!wanted) {
		reply_error(session, INVALID_PARAMS, "initialize needs a protocolVersion");
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
		if (strcmp(wanted, handshake_versions[i]) == 0)
			version = handshake_versions[i];
	session->is_initialized = true;
	jsonrpc_reply(session->server, &session->origin,
	              json_pack("{s:s, s:{s:{}}, s:o, s:s}", "protocolVersion", version,
	                        "capabilities", "tools", "serverInfo", server_info(),
	                        "instructions",
	                        json_get_text(session->server->tool_registry, "instructions")));
}

static void discover(struct session *session)
{
	reply_cacheable(session,
	                json_pack("{s:o, s:{s:{}}, s:s}", "supportedVersions", list_versions(),
	                          "capabilities", "tools", "instructions",
	                          json_get_text(session->server->tool_registry, "instructions")));
}

static void ping(struct session *session)
{
	jsonrpc_reply(session->server, &session->origin, json_object());
}

static void list_tools(struct session *session)
{
	if (json_get_text(session->parameters, "cursor"))
		reply_error(session, INVALID_PARAMS, "cursor: there is only one page");
	else
		reply_cacheable(session, json_pack("{s:O}", "tools",
		                                   json_object_get(session->server->tool_registry,
		                                                   "tools")));
}

static void call_tool(struct session *session)
{
	const char *name = json_get_text(session->parameters, "name");
	const json_t *arguments = json_object_get(session->parameters, "arguments");
	struct mcp_tool tool;
	struct error err;
	if (!name || (arguments && !json_is_object(arguments) && !json_is_null(arguments)))
		reply_error(session, INVALID_PARAMS,
		            "tools/call needs a name, and its arguments as an object");
	else if (tool_registry_find(session->server, name, &tool, &err) < 0)
		reply_error(session, INVALID_PARAMS, "%s", err.text);
	else if (tool_call_start(session->server, &session->origin, &tool, session->parameters,
	                         &err) < 0)
		reply_error(session, INTERNAL_ERROR, "%s", err.text);
}

static const struct method {
	const char *name;
	void (*serve)(struct session *session);
	bool needs_no_handshake; /* may be called before the handshake */
} methods[] = {
	{ "initialize", initialize, true }, { "ping", ping, true },
	{ "server/discover", discover },    { "tools/list", list_tools },
	{ "tools/call", call_tool },
};

/* Checks that the request names a supported version, or follows the handshake. If not, replies with
 * an error and returns false. */
static bool check_version(struct session *session, const struct method *method)
{
	const json_t *meta = json_object_get(session->parameters, "_meta");
	const char *version = json_get_text(meta, META "protocolVersion");
	session->origin.has_request_version = version != NULL;
	if (version && strcmp(version, PER_REQUEST_VERSION) != 0) {
		send_error(session->server, session->origin.id, UNSUPPORTED_VERSION,
		           "a request can name only " PER_REQUEST_VERSION
		           "; the older versions start with initialize",
		           json_pack("{s:o, s:s}", "supported", list_versions(), "requested",
		                     version));
		return false;
	}
	if (version ? json_is_object(json_object_get(meta, META "clientCapabilities"))
	            : session->is_initialized || method->needs_no_handshake)
		return true;
	reply_error(session, INVALID_PARAMS,
	            "send " META "protocolVersion and " META "clientCapabilities in _meta, "
	            "or initialize first");
	return false;
}

static void dispatch(struct session *session, const char *name)
{
	for (const struct method *method = methods; method < methods + ARRAY_SIZE(methods);
	     method++) {
		if (strcmp(method->name, name) != 0)
			continue;
		if (check_version(session, method))
			method->serve(session);
		return;
	}
	reply_error(session, METHOD_NOT_FOUND,
	            "there is no method '%.100s': this server has only tools", name);
}

static json_t *id_of(const json_t *message)
{
	json_t *id = json_object_get(message, "id");
	return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

static void handle_message(struct session *session, const json_t *message)
{
	const char *method = json_get_text(message, "method");
	bool has_id = json_object_get(message, "id") != NULL;
	session->origin = (struct jsonrpc_origin){ id_of(message) };
	session->parameters = json_object_get(message, "params");
	if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
		return; /* replying to a reply could loop for ever */
	if (!method || strcmp(json_get_text_or_empty(message, "jsonrpc"), "2.0") != 0 ||
	    (has_id && !session->origin.id))
		reply_error(session, INVALID_REQUEST,
		            "a message is one object with \"jsonrpc\": \"2.0\", a method, and as "
		            "its id "
		            "a string or an integer");
	else if (has_id && session->parameters && !json_is_object(session->parameters))
		reply_error(session, INVALID_PARAMS, "params must be an object");
	else if (has_id)
		dispatch(session, method);
	else if (strcmp(method, "notifications/cancelled") == 0)
		tool_call_cancel(session->server,
		                 json_object_get(session->parameters, "requestId"));
}

static void handle_line(struct session *session, const struct jsonrpc_line *line)
{
	struct error err;
	json_error_t parse_error;
	int rc;
	if (line->size > JSONRPC_MESSAGE_MAX)
		rc = error_msg(&err, EMSGSIZE,
		               "the message is larger than %s: send large content in parts",
		               size_format(JSONRPC_MESSAGE_MAX).text);
	else
		rc = json_scan_check(&line->scan, "the message", &err);
	AUTO_JSON json_t *message =
		rc < 0 ? NULL
		       : json_loadb(buffer_text(&line->text), line->text.size,
	                            JSON_DECODE_ANY | JSON_ALLOW_NUL, &parse_error);
	if (message) {
		handle_message(session, message);
		return;
	}
	AUTO_JSON json_t *outline =
		json_loadb(buffer_text(&line->outline), line->outline.size, 0, NULL);
	session->origin = (struct jsonrpc_origin){ id_of(outline) };
	if (rc < 0)
		reply_error(session, INVALID_REQUEST, "%s", err.text);
	else
		reply_error(session, PARSE_ERROR, "the message isn't valid JSON: %s",
		            parse_error.text);
}

void jsonrpc_serve(struct mcp_server *server)
{
	struct session session = { server };
	for (struct jsonrpc_line line = { 0 }; jsonrpc_line_read(&line);)
		handle_line(&session, &line);
}
