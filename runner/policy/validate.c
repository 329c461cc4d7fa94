/* validate.c - checks an endpoint's fields against each other, and puts them in the canonical form.
 * A field that could have no effect is refused, since whoever wrote it believes that it has one. */
#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/policy/entries.h"
#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

#define refuse(err, ...) error_msg(err, EINVAL, __VA_ARGS__)
#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static bool has(const json_t *object, const char *key)
{
	return json_object_get(object, key) != NULL;
}

static bool has_value(const json_t *object, const char *key, const char *word)
{
	return strcmp(json_get_text_or_empty(object, key), word) == 0;
}

static int put(json_t *object, const char *key, json_t *consumed, struct error *err)
{
	return json_object_set_new(object, key, consumed) < 0 ? error_oom(err) : 0;
}

static void drop_if(bool is_default, json_t *object, const char *key)
{
	if (is_default)
		json_object_del(object, key);
}

static int refuse_any(const json_t *object, const char *const *keys, const char *why,
                      struct error *err)
{
	for (; *keys; keys++)
		if (has(object, *keys))
			return refuse(err, "'%s' %s", *keys, why);
	return 0;
}

static void drop_defaults(json_t *fields)
{
	for (const char *const *key = KEYS("mcp", "json_rpc"); *key; key++) {
		json_t *options = json_object_get(fields, *key);
		drop_if(json_get_integer(options, "max_body_bytes") == RPC_BODY_DEFAULT, options,
		        "max_body_bytes");
		drop_if(json_get_flag(options, "strict_tool_names"), options, "strict_tool_names");
		drop_if(json_is_false(json_object_get(options, "allow_all_known_mcp_methods")),
		        options, "allow_all_known_mcp_methods");
		drop_if(json_object_size(options) == 0, fields, *key);
	}
	drop_if(!has_value(fields, "tls", "skip"), fields, "tls");
	drop_if(has_value(fields, "path", ""), fields, "path");
	drop_if(json_array_size(json_object_get(fields, "allowed_ips")) == 0, fields,
	        "allowed_ips");
	drop_if(json_is_false(json_object_get(fields, "allow_encoded_slash")), fields,
	        "allow_encoded_slash");
	/* No secret is put into what the proxy doesn't read, so these keys ask for nothing. */
	json_object_del(fields, "allow_uninspected_credentials");
	json_object_del(fields, "websocket_credential_rewrite");
	json_object_del(fields, "request_body_credential_rewrite");
}

static int normalize_destination(json_t *fields, struct error *err)
{
	if (!has(fields, "host") && !has(fields, "allowed_ips"))
		return refuse(err, "the key 'host' is required");
	json_t *port = json_object_get(fields, "port");
	if (port && has(fields, "ports"))
		return refuse(err, "give 'port' or 'ports', not both");
	if (!port && json_array_size(json_object_get(fields, "ports")) == 0)
		return refuse(err, "the key 'port' is required");
	int rc = port ? put(fields, "ports", json_pack("[O]", port), err) : 0;
	json_object_del(fields, "port");
	return rc;
}

static int normalize_uninspected(json_t *fields, struct error *err)
{
	const char *why =
		has(fields, "tls")
			? "can't be enforced with 'tls: skip', which reads no request"
			: "needs a protocol that reads requests, such as 'protocol: rest'";
	drop_if(has_value(fields, "access", "full"), fields, "access");
	drop_if(!has_value(fields, "protocol", "tcp"), fields, "protocol");
	json_object_del(fields, "enforcement");
	json_object_del(fields, "allow_encoded_slash");
	return refuse_any(fields, KEYS("access", "rules", "deny_rules", "path", "mcp", "json_rpc"),
	                  why, err);
}

static int normalize_http_rule(json_t *rule, struct error *err)
{
	int rc = refuse_any(rule, KEYS("tool", "params"), "needs 'protocol: mcp'", err);
	if (rc < 0)
		return rc;
	if (has_value(rule, "method", "") || has_value(rule, "path", ""))
		return refuse(err, "a rule needs a 'method' and a 'path': \"*\" is any method, and "
		                   "\"**\" any path");
	AUTO_FREE char *method = strdup(json_get_text(rule, "method"));
	if (!method)
		return error_oom(err);
	for (char *c = method; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	if (strcmp(method, "WEBSOCKET_TEXT") == 0)
		return error_msg(err, ENOTSUP,
		                 "WEBSOCKET_TEXT: rules on WebSocket messages are not supported");
	if (strcmp(method, "*") != 0 && method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")])
		return refuse(err, "'%.60s' is not one HTTP method, or \"*\"", method);
	drop_if(json_object_size(json_object_get(rule, "query")) == 0, rule, "query");
	return put(rule, "method", json_string(method), err);
}

static int check_json_rpc_rule(const json_t *rule, struct error *err)
{
	if (has_value(rule, "method", ""))
		return refuse(err, "a rule needs a 'method'");
	if (!has_value(rule, "method", "*") && strpbrk(json_get_text(rule, "method"), "*?[{"))
		return refuse(err, "'%.200s' is a pattern: name one method, or \"*\" for all",
		              json_get_text(rule, "method"));
	return refuse_any(rule, KEYS("path", "query", "tool", "params"),
	                  "can't stand in a rule of 'protocol: json-rpc'", err);
}

static int normalize_tool(json_t *rule, const json_t *options, struct error *err)
{
	json_t *name = json_object_get(json_object_get(rule, "params"), "name");
	if (name && has(rule, "tool"))
		return refuse(err, "give 'tool' or 'params.name', not both");
	if (name && json_object_set(rule, "tool", name) < 0)
		return error_oom(err);
	json_object_del(rule, "params");
	if (!has(rule, "tool"))
		return 0;
	if (!has(rule, "method") && has(options, "allow_all_known_mcp_methods") &&
	    put(rule, "method", json_string(MCP_TOOL_CALL), err) < 0)
		return -ENOMEM;
	if (!has_value(rule, "method", MCP_TOOL_CALL))
		return refuse(err, "a rule with a 'tool' needs 'method: " MCP_TOOL_CALL "'");
	EACH_ITEM (pattern, json_object_get(json_object_get(rule, "tool"), "any"))
		if (has(options, "strict_tool_names") &&
		    !pattern_is_literal(json_string_value(pattern.value)))
			return refuse(err, "a pattern for a tool needs mcp.strict_tool_names");
	return 0;
}

static int normalize_mcp_rule(json_t *rule, const json_t *options, struct error *err)
{
	int rc = refuse_any(rule, KEYS("path", "query"), "can't stand in a rule of 'protocol: mcp'",
	                    err);
	if (rc < 0)
		return rc;
	rc = normalize_tool(rule, options, err);
	const char *method = json_get_text(rule, "method");
	if (rc < 0 || (!method && has(options, "allow_all_known_mcp_methods")))
		return rc;
	if (!method || !*method)
		return refuse(err, "a rule needs a 'method'");
	if (!pattern_is_literal(method) && !text_starts(method, "tools/"))
		return refuse(err,
		              "'%.200s': only methods under tools/ may be a pattern; for all, set "
		              "mcp.allow_all_known_mcp_methods",
		              method);
	return 0;
}

static int normalize_rule(json_t *rule, const json_t *fields, enum endpoint_protocol protocol,
                          struct error *err)
{
	if (protocol == PROTOCOL_MCP)
		return normalize_mcp_rule(rule, json_object_get(fields, "mcp"), err);
	if (protocol == PROTOCOL_JSON_RPC)
		return check_json_rpc_rule(rule, err);
	return normalize_http_rule(rule, err);
}

static int normalize_rules(json_t *fields, const char *key, enum endpoint_protocol protocol,
                           struct error *err)
{
	json_t *rules = json_object_get(fields, key);
	if (rules && json_array_size(rules) == 0)
		return refuse(err, "'%s' is empty: add a rule, or leave it out", key);
	EACH_ITEM (item, rules) {
		json_t *rule = json_object_get(item.value, "allow") ?: item.value;
		int rc = normalize_rule(rule, fields, protocol, err);
		if (rc < 0)
			return error_wrap(err, rc, "%s", key);
	}
	return shape_sort(rules, err);
}

/* A rule for every tool would hide those that name some. */
static int check_tools(const json_t *fields, struct error *err)
{
	static const struct rpc_call any_tool = { MCP_TOOL_CALL };
	bool names_some = false, allows_all = false;
	EACH_ITEM (item, json_object_get(fields, "rules")) {
		const json_t *rule = json_object_get(item.value, "allow");
		names_some = names_some || has(rule, "tool");
		allows_all = allows_all || rule_matches_call(rule, PROTOCOL_MCP, &any_tool, false);
	}
	if (names_some && allows_all)
		return refuse(err,
		              "one rule allows every tool, so those that name tools do nothing");
	return 0;
}

/* Refuses a granted path that starts with a single star, which would stop at the slash that every
 * path starts with. */
static int check_granted_path(const json_t *object, struct error *err)
{
	const char *path = json_get_text_or_empty(object, "path");
	if (path[0] == '*' && path[1] && path[1] != '*')
		return refuse(err,
		              "the '*' that starts '%.200s' stops at the first '/': write '**'",
		              path);
	return 0;
}

static int check_granted_paths(const json_t *fields, struct error *err)
{
	int rc = check_granted_path(fields, err);
	EACH_ITEM (item, json_object_get(fields, "rules"))
		rc = rc ?: check_granted_path(json_object_get(item.value, "allow"), err);
	return rc;
}

static int check_grant(const json_t *fields, enum endpoint_protocol protocol, struct error *err)
{
	if (protocol != PROTOCOL_MCP && has(fields, "mcp"))
		return refuse(err, "'mcp' needs 'protocol: mcp'");
	if (protocol != PROTOCOL_JSON_RPC && has(fields, "json_rpc"))
		return refuse(err, "'json_rpc' needs 'protocol: json-rpc'");
	if (endpoint_protocol_is_rpc(protocol)) {
		if (has(fields, "access"))
			return refuse(err, "'access' says nothing of calls: give 'rules'");
		if (!has(fields, "rules") &&
		    !has(json_object_get(fields, "mcp"), "allow_all_known_mcp_methods"))
			return refuse(err, "the key 'rules' is required");
		return 0;
	}
	if (has(fields, "access") == has(fields, "rules"))
		return refuse(err, "give 'access' or 'rules'%s",
		              has(fields, "rules") ? ", not both" : "");
	if (protocol == PROTOCOL_WEBSOCKET && has_value(fields, "access", "read-only"))
		return error_msg(
			err, ENOTSUP,
			"'access: read-only' is a rule on WebSocket messages, which are not "
			"supported");
	return 0;
}

int entries_validate_endpoint(json_t *fields, struct error *err)
{
	enum endpoint_protocol protocol =
		endpoint_protocol_from_name(json_get_text(fields, "protocol"));
	drop_defaults(fields);
	int rc = normalize_destination(fields, err);
	if (rc < 0)
		return rc;
	if (protocol == PROTOCOL_NONE || protocol == PROTOCOL_TCP || has(fields, "tls"))
		return normalize_uninspected(fields, err);
	rc = check_grant(fields, protocol, err);
	if (rc < 0)
		return rc;
	rc = normalize_rules(fields, "rules", protocol, err);
	if (rc < 0)
		return rc;
	rc = normalize_rules(fields, "deny_rules", protocol, err);
	if (rc < 0)
		return rc;
	rc = check_tools(fields, err) ?: check_granted_paths(fields, err);
	if (rc < 0 || has(fields, "enforcement"))
		return rc;
	return put(fields, "enforcement", json_string("enforce"), err);
}
