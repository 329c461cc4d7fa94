/* network.c - loads a network, and evaluates what comes before a request: names, flows and
 * addresses. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

enum endpoint_protocol endpoint_protocol_from_name(const char *name)
{
	static const char *const names[] = { "", "tcp", "rest", "websocket", "mcp", "json-rpc" };
	for (size_t i = 0; name && i < ARRAY_SIZE(names); i++)
		if (strcmp(names[i], name) == 0)
			return (enum endpoint_protocol)i;
	return PROTOCOL_NONE;
}

static enum network_handling handling_of(enum endpoint_protocol protocol, const json_t *fields)
{
	if (protocol == PROTOCOL_TCP || json_get_text(fields, "tls"))
		return NETWORK_OPAQUE;
	return protocol == PROTOCOL_NONE ? NETWORK_RELAY : NETWORK_INSPECT;
}

static struct endpoint load_endpoint(const char *key, const json_t *entry, const json_t *fields)
{
	enum endpoint_protocol protocol =
		endpoint_protocol_from_name(json_get_text(fields, "protocol"));
	const json_t *options =
		json_object_get(fields, protocol == PROTOCOL_MCP ? "mcp" : "json_rpc");
	bool platform = text_starts(key, PLATFORM_PREFIX);
	return (struct endpoint){
		.key = key,
		.name = json_get_text(entry, "name") ?: key,
		.platform = platform,
		.binaries = json_object_get(entry, "binaries"),
		.host = json_get_text(fields, "host"),
		.ports = json_object_get(fields, "ports"),
		.allowed_ips = json_object_get(fields, "allowed_ips"),
		.protocol = protocol,
		.handling = handling_of(protocol, fields),
		.path = json_get_text(fields, "path"),
		.access = json_get_text(fields, "access"),
		.rules = json_object_get(fields, "rules"),
		.deny_rules = json_object_get(fields, "deny_rules"),
		.enforce = strcmp(json_get_text_or_empty(fields, "enforcement"), "audit") != 0,
		.allow_encoded_slash = json_get_flag(fields, "allow_encoded_slash"),
		.all_mcp_methods = json_get_flag(options, "allow_all_known_mcp_methods"),
		.strict_tool_names = !json_is_false(json_object_get(options, "strict_tool_names")),
		.body_max = (size_t)json_get_integer(options, "max_body_bytes") ?: RPC_BODY_DEFAULT,
	};
}

int network_load(json_t *entries, struct network **out_network, struct error *err)
{
	if (entries && !json_is_object(entries) && !json_is_null(entries))
		return error_msg(err, EINVAL, "the network's entries are malformed");
	const char *key;
	json_t *entry;
	size_t count = 0;
	json_object_foreach (entries, key, entry)
		count += json_array_size(json_object_get(entry, "endpoints"));
	struct network *network = malloc(sizeof(*network) + count * sizeof(struct endpoint));
	if (!network)
		return error_oom(err);
	*network = (struct network){ .references = 1, .entries = json_incref(entries) };
	json_object_foreach (entries, key, entry)
		EACH_ITEM (fields, json_object_get(entry, "endpoints"))
			network->endpoints[network->count++] =
				load_endpoint(key, entry, fields.value);
	*out_network = network;
	return 0;
}

struct network *network_ref(struct network *network)
{
	atomic_fetch_add(&network->references, 1);
	return network;
}

void network_unref(struct network *network)
{
	if (!network || atomic_fetch_sub(&network->references, 1) > 1)
		return;
	json_decref(network->entries);
	free(network);
}

json_t *network_literal_programs(json_t *entries)
{
	AUTO_JSON json_t *paths = json_array(), *seen = json_object();
	const char *key;
	json_t *entry;
	json_object_foreach (entries, key, entry) {
		EACH_ITEM (binary, json_object_get(entry, "binaries")) {
			const char *path = json_get_text(binary.value, "path");
			if (!pattern_is_literal(path) || json_object_get(seen, path))
				continue;
			if (json_object_set_new(seen, path, json_true()) < 0 ||
			    json_array_append_new(paths, json_string(path)) < 0)
				return NULL;
		}
	}
	return TAKE(paths);
}

void network_verdict_quote(char *out, size_t room, const char *text)
{
	size_t size = strnlen(text, room - 1);
	for (size_t i = 0; i < size; i++)
		out[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
	out[size] = '\0';
}

struct network_verdict network_verdict_allow(const struct endpoint *endpoint)
{
	struct network_verdict verdict = { .action = NETWORK_ALLOW, .cause = "" };
	network_verdict_quote(verdict.rule, sizeof(verdict.rule),
	                      endpoint ? endpoint->name : "network_policies");
	return verdict;
}

struct network_verdict network_verdict_deny(const struct endpoint *endpoint, const char *cause,
                                            const char *format, ...)
{
	struct network_verdict verdict = network_verdict_allow(endpoint);
	verdict.action = NETWORK_DENY;
	verdict.cause = cause;
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(verdict.reason, sizeof(verdict.reason), format, arguments);
	va_end(arguments);
	network_verdict_quote(verdict.reason, sizeof(verdict.reason), verdict.reason);
	return verdict;
}

static bool lists_address(const struct endpoint *endpoint, const struct in6_addr *address)
{
	struct address_range range;
	EACH_ITEM (text, endpoint->allowed_ips)
		if (address_range_parse(json_string_value(text.value), &range, NULL) == 0 &&
		    address_range_contains(&range, address))
			return true;
	return false;
}

/* An endpoint without a host matches no name, since looking a name up sends it somewhere. */
static bool has_host(const struct endpoint *endpoint, const char *host)
{
	struct in6_addr address;
	if (endpoint->host)
		return host_matches(endpoint->host, host);
	return host_address(host, &address) && lists_address(endpoint, &address);
}

static bool has_destination(const struct endpoint *endpoint, const struct network_flow *flow)
{
	EACH_ITEM (port, endpoint->ports)
		if (json_integer_value(port.value) == flow->port)
			return has_host(endpoint, flow->host);
	return false;
}

static bool has_program(const struct endpoint *endpoint, const char *const *programs)
{
	EACH_ITEM (binary, endpoint->binaries) {
		const char *pattern = json_get_text(binary.value, "path");
		if (strcmp(pattern, "/**") == 0) /* This matches an unknown program too. */
			return true;
		for (const char *const *path = programs; path && *path; path++)
			if (strcmp(pattern, *path) == 0 ||
			    pattern_matches(PATTERN_PROGRAM, pattern, *path, strlen(*path)))
				return true;
	}
	return !endpoint->binaries;
}

bool endpoint_matches_flow(const struct endpoint *endpoint, const struct network_flow *flow)
{
	return has_destination(endpoint, flow) && has_program(endpoint, flow->programs);
}

bool endpoint_has_platform_deny(const struct endpoint *endpoint, const struct network_flow *flow)
{
	return endpoint->platform && endpoint->enforce && endpoint->deny_rules &&
	       has_destination(endpoint, flow);
}

struct network_verdict network_evaluate_name(const struct network *network, const char *host)
{
	EACH_ENDPOINT (endpoint, network)
		if (has_host(endpoint, host))
			return network_verdict_allow(endpoint);
	return network_verdict_deny(NULL, "host", "no endpoint has the host %s", host);
}

/* Ranks the endpoints that match a flow. The operator's decide how it is handled, and among equals
 * the one that inspects most: otherwise an endpoint without rules would switch off the rules of
 * another. */
static unsigned priority_of(const struct endpoint *endpoint)
{
	return endpoint->platform * (NETWORK_INSPECT + 1U) + endpoint->handling;
}

struct network_verdict network_evaluate_flow(const struct network *network,
                                             const struct network_flow *flow,
                                             enum network_handling *out_handling)
{
	const struct endpoint *chosen = NULL, *for_other_programs = NULL;
	bool has_platform_deny = false;
	EACH_ENDPOINT (endpoint, network) {
		if (!has_destination(endpoint, flow))
			continue;
		has_platform_deny |= endpoint_has_platform_deny(endpoint, flow);
		if (!has_program(endpoint, flow->programs))
			for_other_programs = for_other_programs ?: endpoint;
		else if (!chosen || priority_of(endpoint) > priority_of(chosen))
			chosen = endpoint;
	}
	if (chosen) {
		*out_handling =
			has_platform_deny && !chosen->platform ? NETWORK_INSPECT : chosen->handling;
		return network_verdict_allow(chosen);
	}
	if (!for_other_programs)
		return network_verdict_deny(NULL, "host",
		                            "no endpoint has the host %s with port %u", flow->host,
		                            flow->port);
	return network_verdict_deny(
		for_other_programs, "program", "%.200s is not among its binaries",
		flow->programs && *flow->programs ? *flow->programs
						  : "a program that can't be identified");
}

static bool allows_address(const struct endpoint *endpoint, const struct in6_addr *address)
{
	if (endpoint->allowed_ips)
		return lists_address(endpoint, address);
	return address_scope(address) == ADDRESS_PUBLIC || !strchr(endpoint->host, '*');
}

struct network_verdict network_evaluate_address(const struct network *network,
                                                const struct network_flow *flow,
                                                const struct sockaddr *socket_address)
{
	struct in6_addr address = { 0 };
	bool forbidden = !address_from_socket(socket_address, &address) ||
	                 address_scope(&address) == ADDRESS_FORBIDDEN;
	const struct endpoint *first_match = NULL;
	EACH_ENDPOINT (endpoint, network) {
		if (!endpoint_matches_flow(endpoint, flow))
			continue;
		if (!forbidden && allows_address(endpoint, &address))
			return network_verdict_allow(endpoint);
		first_match = first_match ?: endpoint;
	}
	char text[HOST_SIZE];
	address_format(&address, text);
	return network_verdict_deny(first_match, "address", "%s is at %s, %s", flow->host, text,
	                            forbidden ? "which no policy can grant"
	                                      : "which is not in the endpoint's allowed_ips");
}
