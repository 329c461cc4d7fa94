/* entries.c - parses each field of a `network_policies` entry by itself. Checks that span several
 * fields are in validate.c. */
#include "runner/policy/entries.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

/* Whether the text has a control character, or another that YAML can't hold as it is or takes for a
 * line's end. */
static bool has_unprintable(const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		if (*c < ' ' || *c == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0) ||
		    (c[0] == 0xe2 && c[1] == 0x80 && (c[2] == 0xa8 || c[2] == 0xa9)) ||
		    (c[0] == 0xef && c[1] == 0xbf && c[2] >= 0xbe))
			return true;
	return false;
}

static int parse_text(const char *text, json_t **out_value, struct error *err)
{
	if (has_unprintable(text))
		return error_msg(err, EINVAL, "a control character is not allowed");
	*out_value = json_string(text);
	return 0;
}

static int parse_name(const char *text, json_t **out_value, struct error *err)
{
	size_t prefix = strlen(PLATFORM_PREFIX);
	size_t size = strlen(text) - (strncmp(text, PLATFORM_PREFIX, prefix) == 0 ? prefix : 0);
	if (size == 0 || size > ENTRY_NAME_MAX)
		return error_msg(err, EINVAL, "a name has 1 to %d bytes", ENTRY_NAME_MAX);
	return parse_text(text, out_value, err);
}

static int parse_pattern(const char *text, json_t **out_value, struct error *err)
{
	return pattern_check(text, err) ?: parse_text(text, out_value, err);
}

static int parse_request_path(const char *text, json_t **out_value, struct error *err)
{
	if (*text && *text != '/' && *text != '*' && !text_starts(text, "{/"))
		return error_msg(err, EINVAL, "'%.200s' matches no path: start it with '/'", text);
	if (strstr(text, "//"))
		return error_msg(err, EINVAL, "'%.200s' matches no path: write '//' as '/'", text);
	const char *mark = strchr(text, '?');
	if (mark && strchr(mark, '='))
		return error_msg(err, EINVAL, "'%.200s' has a query: put that under 'query'", text);
	return parse_pattern(text, out_value, err);
}

static int parse_program(const char *text, json_t **out_value, struct error *err)
{
	AUTO_FREE char *path = NULL;
	return schema_path(strcmp(text, "**") == 0 ? "/**" : text, &path, err)
	               ?: parse_pattern(path, out_value, err);
}

static int parse_host(const char *text, json_t **out_value, struct error *err)
{
	char host[HOST_SIZE];
	struct in6_addr address;
	int rc = host_normalize_pattern(text, host, err);
	if (rc < 0)
		return rc;
	if (host_address(host, &address) && address_scope(&address) == ADDRESS_FORBIDDEN)
		return error_msg(
			err, EINVAL,
			"no policy can grant %s: the store's network.hosts can give it a name",
			host);
	return parse_text(host, out_value, err);
}

static int parse_range(const char *text, json_t **out_value, struct error *err)
{
	return address_range_parse(text, &(struct address_range){ 0 }, err)
	               ?: parse_text(text, out_value, err);
}

static int parse_port(const char *text, json_t **out_value, struct error *err)
{
	uint64_t port = 0;
	if (count_parse(text, &port, NULL) < 0 || port == 0 || port > UINT16_MAX)
		return error_msg(err, EINVAL, "'%.60s' is not a port from 1 to 65535", text);
	*out_value = json_integer((json_int_t)port);
	return 0;
}

static int parse_body_size(const char *text, json_t **out_value, struct error *err)
{
	uint64_t size = 0;
	int rc = schema_size(text, &size, err);
	if (rc == 0 && size > NETWORK_BODY_MAX)
		return error_msg(err, EINVAL, "more than the limit of %s",
		                 size_format(NETWORK_BODY_MAX).text);
	*out_value = rc == 0 ? json_integer((json_int_t)size) : NULL;
	return rc;
}

static int parse_bool(const char *text, json_t **out_value, struct error *err)
{
	bool value = false;
	int rc = schema_bool(text, &value, err);
	*out_value = json_boolean(value);
	return rc;
}

static int parse_false(const char *text, json_t **out_value, struct error *err)
{
	int rc = parse_bool(text, out_value, err);
	if (rc == 0 && json_is_true(*out_value))
		return error_msg(err, ENOTSUP,
		                 "not supported: secrets go only into headers and queries");
	return rc;
}

/* Parses one of `words`, which are separated by ", ", in any letter case. */
static int parse_word(const char *text, const char *words, json_t **out_value, struct error *err)
{
	for (const char *word = words; *word; word += strspn(word, ", ")) {
		size_t size = strcspn(word, ",");
		if (strlen(text) == size && strncasecmp(word, text, size) == 0) {
			*out_value = json_stringn(word, size);
			return 0;
		}
		word += size;
	}
	return error_msg(err, EINVAL, "'%.60s' is not one of %s", text, words);
}

static int parse_protocol(const char *text, json_t **out_value, struct error *err)
{
	if (strcasecmp(text, "graphql") == 0 || strcasecmp(text, "sql") == 0)
		return error_msg(err, ENOTSUP, "%s is not supported by this version", text);
	return parse_word(text, "rest, websocket, mcp, json-rpc, tcp", out_value, err);
}

static int parse_tls(const char *text, json_t **out_value, struct error *err)
{
	return parse_word(text, "skip, terminate, passthrough", out_value, err);
}

static int parse_enforcement(const char *text, json_t **out_value, struct error *err)
{
	return parse_word(text, "enforce, audit", out_value, err);
}

static int parse_access(const char *text, json_t **out_value, struct error *err)
{
	return parse_word(text, "read-only, read-write, full", out_value, err);
}

static int parse_matcher(const char *text, json_t **out_value, struct error *err)
{
	json_t *pattern = NULL;
	int rc = parse_pattern(text, &pattern, err);
	*out_value = rc == 0 ? json_pack("{s:[o]}", "any", pattern) : NULL;
	return rc;
}

static int finish_matcher(json_t *matcher, struct error *err)
{
	if (json_array_size(json_object_get(matcher, "any")) == 0)
		return error_msg(err, EINVAL, "'any' is empty, and would match nothing");
	return 0;
}

static int finish_binary(json_t *binary, struct error *err)
{
	json_object_del(binary, "harness"); /* OpenShell ignores this key too. */
	return 0;
}

static int finish_entry(json_t *entry, struct error *err)
{
	const json_t *binaries = json_object_get(entry, "binaries");
	if (binaries && json_array_size(binaries) == 0)
		return error_msg(err, EINVAL,
		                 "'binaries' is empty: list the programs, or leave it out for any");
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the shape. */
static size_t count_nodes(json_t *value)
{
	size_t count = 1;
	const char *key;
	json_t *member;
	json_object_foreach (value, key, member)
		count += 1 + count_nodes(member);
	EACH_ITEM (item, value)
		count += count_nodes(item.value);
	return count;
}

int entries_check_size(json_t *entries, struct error *err)
{
	if (json_object_size(entries) > SCHEMA_LIST_MAX)
		return error_msg(err, EINVAL, "more entries than the limit of %d", SCHEMA_LIST_MAX);
	if (count_nodes(entries) > ENTRIES_NODES_MAX)
		return error_msg(err, EINVAL, "more keys and values than the limit of %d",
		                 ENTRIES_NODES_MAX);
	if (json_dumpb(entries, NULL, 0, JSON_COMPACT) > NETWORK_BYTES_MAX)
		return error_msg(err, EINVAL, "larger than the limit of %s",
		                 size_format(NETWORK_BYTES_MAX).text);
	return 0;
}

static int finish_entries(json_t *entries, struct error *err)
{
	const char *key;
	json_t *entry;
	void *next;
	json_object_foreach_safe (entries, next, key, entry) {
		if (strcmp(json_get_text_or_empty(entry, "name"), key) == 0)
			json_object_del(entry, "name");
		if (json_array_size(json_object_get(entry, "endpoints")) == 0)
			json_object_del(entries, key);
	}
	return entries_check_size(entries, err);
}

/* clang-format off */
#define SHAPE(...) .shape = &(const struct shape){ __VA_ARGS__ }
#define VALUE(parser) SHAPE(.parse = (parser))
#define PATTERN(parser) SHAPE(.parse = (parser), .commas = COMMAS_IN_BRACES)
#define LIST(...) SHAPE(.item = &(const struct shape){ __VA_ARGS__ })
#define UNSUPPORTED .unsupported = "not supported by this version"
/* clang-format on */

static const struct schema_key matcher_keys[] = {
	{ "any", .required = true, LIST(.parse = parse_pattern, .commas = COMMAS_IN_BRACES) },
	{ 0 },
};

static const struct shape matcher = { parse_matcher, matcher_keys, .finish = finish_matcher,
	                              .commas = COMMAS_IN_BRACES };

static const struct schema_key params_keys[] = {
	{ "name", .shape = &matcher },
	{ 0 },
};

static const struct schema_key rule_keys[] = {
	{ "method", PATTERN(parse_pattern) },
	{ "path", PATTERN(parse_request_path) },
	{ "query", SHAPE(.named = &matcher, .parse_name = parse_name) },
	{ "tool", .shape = &matcher },
	{ "params", SHAPE(.keys = params_keys) },
	{ "operation_type", UNSUPPORTED },
	{ "operation_name", UNSUPPORTED },
	{ "fields", UNSUPPORTED },
	{ "command", UNSUPPORTED },
	{ 0 },
};

static const struct schema_key allow_keys[] = {
	{ "allow", .required = true, SHAPE(.keys = rule_keys) },
	{ 0 },
};

static const struct schema_key mcp_keys[] = {
	{ "max_body_bytes", VALUE(parse_body_size) },
	{ "strict_tool_names", VALUE(parse_bool) },
	{ "allow_all_known_mcp_methods", VALUE(parse_bool) },
	{ 0 },
};

static const struct schema_key json_rpc_keys[] = {
	{ "max_body_bytes", VALUE(parse_body_size) },
	{ 0 },
};

static const struct schema_key endpoint_keys[] = {
	{ "host", VALUE(parse_host) },
	{ "port", VALUE(parse_port) },
	{ "ports", LIST(.parse = parse_port) },
	{ "path", PATTERN(parse_request_path) },
	{ "protocol", VALUE(parse_protocol) },
	{ "tls", VALUE(parse_tls) },
	{ "enforcement", VALUE(parse_enforcement) },
	{ "access", VALUE(parse_access) },
	{ "rules", LIST(.keys = allow_keys) },
	{ "deny_rules", LIST(.keys = rule_keys) },
	{ "allowed_ips", LIST(.parse = parse_range) },
	{ "allow_encoded_slash", VALUE(parse_bool) },
	{ "mcp", SHAPE(.keys = mcp_keys) },
	{ "json_rpc", SHAPE(.keys = json_rpc_keys) },
	{ "allow_uninspected_credentials", VALUE(parse_bool) },
	{ "websocket_credential_rewrite", VALUE(parse_false) },
	{ "request_body_credential_rewrite", VALUE(parse_false) },
	{ "credential_binding", UNSUPPORTED },
	{ "credential_signing", UNSUPPORTED },
	{ "signing_service", UNSUPPORTED },
	{ "signing_region", UNSUPPORTED },
	{ "persisted_queries", UNSUPPORTED },
	{ "graphql_persisted_queries", UNSUPPORTED },
	{ "graphql_max_body_bytes", UNSUPPORTED },
	{ 0 },
};

static const struct schema_key binary_keys[] = {
	{ "path", .required = true, PATTERN(parse_program) },
	{ "harness", VALUE(parse_bool) },
	{ 0 },
};

static const struct schema_key entry_keys[] = {
	{ "endpoints", .required = true,
	  LIST(.keys = endpoint_keys, .finish = entries_validate_endpoint) },
	{ "binaries", LIST(.keys = binary_keys, .finish = finish_binary) },
	{ "name", SHAPE(.parse = parse_name, .commas = COMMAS_ANYWHERE) },
	{ 0 },
};

const struct shape entries_shape = {
	.named = &(const struct shape){ .keys = entry_keys, .finish = finish_entry },
	.parse_name = parse_name,
	.finish = finish_entries,
};
