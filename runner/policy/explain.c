/* explain.c - describes a policy in plain words, and warns of its broad grants. */
#include <inttypes.h>
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/units.h"
#include "runner/policy/advice.h"
#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

static void add_list(struct buffer *text, char *const *list)
{
	for (size_t i = 0; list[i]; i++)
		buffer_printf(text, "%s%s", i ? ", " : "", list[i]);
}

static void explain_files(const struct policy *policy, struct buffer *text, struct buffer *warnings)
{
	buffer_printf(text, "Files\n  It may read %s", *policy->read_only ? "" : "no path");
	add_list(text, policy->read_only);
	buffer_printf(text, " of the host, and its inputs.\n  It may write %s in ",
	              size_format(policy->limits.max_bytes).text);
	buffer_printf(text, "%" PRIu64 " files to /artifacts", policy->limits.max_files);
	if (policy->limits.max_file_bytes < policy->limits.max_bytes)
		buffer_printf(text, ", %s each", size_format(policy->limits.max_file_bytes).text);
	if (policy->allow_extensions) {
		buffer_printf(text, "; only these are served: ");
		add_list(text, policy->allow_extensions);
	}
	buffer_printf(text, ".\n  It has %s of scratch, which is discarded, in $HOME, /tmp%s",
	              size_format(policy->limits.scratch_bytes).text,
	              *policy->read_write ? ", " : "");
	add_list(text, policy->read_write);
	buffer_printf(text, ".\n");
	if (*policy->read_only && strcmp(*policy->read_only, "/") == 0)
		buffer_printf(warnings, "read_only has /, so the job may read the whole host\n");
	if (policy->best_effort)
		buffer_printf(warnings,
		              "best_effort runs the job even where Landlock is missing\n");
}

static void explain_processes(const struct policy *policy, struct buffer *text)
{
	buffer_printf(text, "Processes\n  They run as user %" PRIu32 " and group %" PRIu32 ".\n",
	              policy->uid, policy->gid);
	EACH_LIMIT (limit) {
		uint64_t value = limit_get(&policy->limits, limit);
		if (!limit->explanation || value == limit->unlimited)
			continue;
		const char *slot = strstr(limit->explanation, "%s");
		buffer_printf(text, "  %.*s%s%s\n", (int)(slot - limit->explanation),
		              limit->explanation, limit_format(limit, value).text, slot + 2);
	}
}

static bool is_for_any_program(const struct endpoint *endpoint)
{
	EACH_ITEM (binary, endpoint->binaries)
		if (strcmp(json_get_text(binary.value, "path"), "/**") == 0)
			return true;
	return !endpoint->binaries;
}

static void explain_entry(const struct endpoint *first, struct buffer *text,
                          struct buffer *warnings)
{
	buffer_printf(text, "  %s%s, for ", first->name,
	              first->platform ? " (the store's platform_egress)" : "");
	if (is_for_any_program(first)) {
		buffer_printf(text, "any program:\n");
		if (!first->platform)
			buffer_printf(warnings,
			              "%s is for any program: 'binaries' would narrow it\n",
			              first->name);
		return;
	}
	EACH_ITEM (binary, first->binaries)
		buffer_printf(text, "%s, ", json_get_text(binary.value, "path"));
	buffer_printf(text, "and the programs started from there:\n");
}

static const char *describe_destination(struct buffer *out, const struct endpoint *endpoint)
{
	buffer_printf(out, "%s port ", endpoint->host ?: "an address");
	EACH_ITEM (port, endpoint->ports)
		buffer_printf(out, "%s%lld", port.index ? " or " : "",
		              json_integer_value(port.value));
	EACH_ITEM (range, endpoint->allowed_ips)
		buffer_printf(out, "%s%s", range.index ? " or " : " in ",
		              json_string_value(range.value));
	if (endpoint->path)
		buffer_printf(out, " at %s", endpoint->path);
	return buffer_text(out);
}

static const char *summarize(const struct endpoint *endpoint)
{
	if (endpoint->handling != NETWORK_INSPECT)
		return "anything, unread";
	if (endpoint->protocol == PROTOCOL_WEBSOCKET)
		return endpoint->access ? "any WebSocket" : "these WebSockets";
	if (endpoint->all_mcp_methods)
		return endpoint->rules ? "any MCP call, narrowed by the tools below"
		                       : "any MCP call";
	if (endpoint_protocol_is_rpc(endpoint->protocol))
		return endpoint->protocol == PROTOCOL_MCP ? "these MCP calls"
		                                          : "these JSON-RPC calls";
	if (!endpoint->access)
		return "these requests";
	if (strcmp(endpoint->access, "read-only") == 0)
		return "GET, HEAD and OPTIONS";
	if (strcmp(endpoint->access, "full") == 0)
		return "any request";
	return "GET, HEAD, OPTIONS, POST, PUT and PATCH";
}

static bool matcher_has_single_star(const json_t *matcher)
{
	EACH_ITEM (pattern, json_object_get(matcher, "any"))
		if (pattern_has_single_star(json_string_value(pattern.value)))
			return true;
	return false;
}

static void explain_stars(const json_t *allow_rule, struct buffer *text)
{
	if (pattern_has_single_star(json_get_text_or_empty(allow_rule, "path")))
		buffer_printf(text, " (a single * in the path stops at '/')");
	if (matcher_has_single_star(json_object_get(allow_rule, "tool")))
		buffer_printf(text, " (a single * stops at '.')");
	const char *name;
	json_t *matcher;
	json_object_foreach (json_object_get(allow_rule, "query"), name, matcher)
		if (matcher_has_single_star(matcher))
			buffer_printf(text, " (a single * in %s stops at '.')", name);
}

static void explain_rules(const json_t *rules, const char *verb, struct buffer *text)
{
	EACH_ITEM (rule, rules) {
		const json_t *allow_rule = json_object_get(rule.value, "allow");
		buffer_printf(text, "      %s ", verb);
		rule_describe(text, allow_rule ?: rule.value);
		explain_stars(allow_rule, text);
		buffer_printf(text, "\n");
	}
}

static bool allows_all(const struct endpoint *endpoint)
{
	EACH_ITEM (item, endpoint->rules) {
		const json_t *rule = json_object_get(item.value, "allow");
		const char *path = json_get_text(rule, "path") ?: "*";
		if (strcmp(json_get_text(rule, "method") ?: "*", "*") == 0 &&
		    !path[strspn(path, "/*")] && strchr(path, '*') &&
		    !pattern_has_single_star(path))
			return true;
	}
	return endpoint->access ? strcmp(endpoint->access, "full") == 0 : !endpoint->rules;
}

/* Returns why the endpoint grants more or less than it may seem to, or NULL. */
static const char *find_warning(const struct network *network, const struct endpoint *endpoint)
{
	if (endpoint->handling == NETWORK_INSPECT && !endpoint->enforce)
		return "its rules block nothing under 'enforcement: audit'";
	if (endpoint->protocol == PROTOCOL_WEBSOCKET)
		return "only the upgrade is judged, and then any message passes";
	if (endpoint->handling == NETWORK_INSPECT)
		return allows_all(endpoint) ? "everything is allowed that no deny rule names"
		                            : NULL;
	EACH_ENDPOINT (other, network)
		if (other->handling == NETWORK_INSPECT && !other->platform && other->host &&
		    endpoint->host && host_matches(other->host, endpoint->host) &&
		    json_equal(other->ports, endpoint->ports))
			return "it adds nothing for a program that another endpoint has rules for";
	return "nothing is read, so anything can be sent there";
}

static void explain_endpoint(const struct network *network, const struct endpoint *endpoint,
                             struct buffer *text, struct buffer *warnings)
{
	AUTO_BUFFER struct buffer buffer = { 0 };
	const char *destination = describe_destination(&buffer, endpoint);
	bool audits = endpoint->handling == NETWORK_INSPECT && !endpoint->enforce;
	buffer_printf(text, "    %s: %s%s%s\n", destination, summarize(endpoint),
	              endpoint->allow_encoded_slash ? ", also with %2F in a path" : "",
	              audits ? "; others pass too, and are recorded" : "");
	explain_rules(endpoint->rules, "allow", text);
	explain_rules(endpoint->deny_rules, audits ? "record" : "never", text);
	if (endpoint->platform)
		return;
	const char *warning = find_warning(network, endpoint);
	if (warning)
		buffer_printf(warnings, "%s: %s: %s\n", endpoint->name, destination, warning);
	if (endpoint->host && !pattern_is_literal(endpoint->host))
		buffer_printf(warnings, "%s: %s: whoever can get such a name can be reached\n",
		              endpoint->name, destination);
}

int policy_explain(const struct policy *policy, struct buffer *text, struct buffer *warnings,
                   struct error *err)
{
	struct network *network = NULL;
	int rc = network_load(policy->network, &network, err);
	if (rc < 0)
		return rc;
	explain_files(policy, text, warnings);
	explain_processes(policy, text);
	buffer_printf(text, "Network\n%s", network->count ? "" : "  None.\n");
	EACH_ENDPOINT (endpoint, network) {
		if (endpoint == network->endpoints || endpoint[-1].key != endpoint->key)
			explain_entry(endpoint, text, warnings);
		explain_endpoint(network, endpoint, text, warnings);
	}
	network_unref(network);
	return text->failed || warnings->failed ? error_oom(err) : 0;
}
