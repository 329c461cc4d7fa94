/* rule.c - matches one allow or deny rule against a request or a call. */
#include "runner/policy/network_internal.h"

#include <string.h>

#include "fs/base/json.h"
#include "runner/policy/pattern.h"

static bool matches(enum pattern_kind kind, const char *pattern, const char *text, size_t size,
                    bool denies)
{
	return denies ? pattern_matches_broadly(kind, pattern, text, size)
	              : pattern_matches(kind, pattern, text, size);
}

/* `matcher` is {any: [patterns]}. */
static bool any_matches(const json_t *matcher, enum pattern_kind kind, const char *text,
                        size_t size, bool denies)
{
	EACH_ITEM (pattern, json_object_get(matcher, "any"))
		if (matches(kind, json_string_value(pattern.value), text, size, denies))
			return true;
	return false;
}

/* Many servers ignore a final slash. */
static bool matches_ignoring_final_slash(const char *pattern, const char *path, size_t size,
                                         bool denies)
{
	return matches(PATTERN_PATH, pattern, path, size, denies) ||
	       (path[size - 1] == '/' && matches(PATTERN_PATH, pattern, path, size - 1, denies));
}

/* Matches the path as a server sees it that decodes %2F before it routes. */
static bool matches_decoded(const char *pattern, const struct http_target *target, bool denies)
{
	char path[HTTP_TARGET_MAX] = "/";
	size_t size = 1;
	for (size_t at = 1; at < target->path_size; at++) {
		char byte = target->text[at];
		if (pattern_decode_escape(target->text + at, target->path_size - at) == '/') {
			byte = '/';
			at += 2;
		}
		if (byte != '/' || path[size - 1] != '/')
			path[size++] = byte;
	}
	return matches_ignoring_final_slash(pattern, path, size, denies);
}

static bool matches_any_reading(const char *pattern, const struct http_target *target, bool denies)
{
	return matches_ignoring_final_slash(pattern, target->text, target->path_size, denies) ||
	       (target->encoded_slash && matches_decoded(pattern, target, denies));
}

bool rule_covers_path(const char *pattern, const struct http_target *target)
{
	return matches_any_reading(pattern, target, false);
}

bool rule_matches_path(const char *pattern, const struct http_target *target, bool denies)
{
	return denies ? matches_any_reading(pattern, target, true)
	              : pattern_matches(PATTERN_PATH, pattern, target->text, target->path_size);
}

struct match_counts {
	size_t matched, missed;
};

/* Counts the values of the parameter `name` that `matcher` matches and misses. `query` starts with
 * its '?', or is empty. */
static void count_matches(const char *query, const char *separators, const char *name,
                          const json_t *matcher, bool denies, struct match_counts *counts)
{
	while (*query++) {
		size_t size = strcspn(query, separators);
		const char *end = query + size, *equals = memchr(query, '=', size);
		const char *value = equals ? equals + 1 : end;
		if (pattern_query_equals(name, query, (size_t)((equals ?: end) - query))) {
			bool matched = any_matches(matcher, PATTERN_QUERY, value,
			                           (size_t)(end - value), denies);
			counts->matched += matched;
			counts->missed += !matched;
		}
		query = end;
	}
}

/* Servers differ in which of a name's values counts, and in whether ';' ends one. */
static bool query_matches(json_t *matchers, const char *query, bool denies)
{
	const char *name;
	json_t *matcher;
	json_object_foreach (matchers, name, matcher) {
		struct match_counts plain = { 0 }, split = { 0 };
		count_matches(query, "&", name, matcher, denies, &plain);
		count_matches(query, "&;", name, matcher, denies, &split);
		if (denies ? !plain.matched && !split.matched
		           : !plain.matched || plain.missed || split.missed)
			return false;
	}
	return true;
}

static bool method_matches(const char *wanted, const char *method)
{
	return strcmp(wanted, "*") == 0 || strcasecmp(wanted, method) == 0 ||
	       (strcmp(wanted, "GET") == 0 && strcasecmp(method, "HEAD") == 0);
}

bool rule_matches_request(const json_t *rule, const struct network_request *request, bool denies)
{
	const struct http_target *target = request->target;
	return method_matches(json_get_text(rule, "method"), request->method) &&
	       rule_matches_path(json_get_text(rule, "path"), target, denies) &&
	       query_matches(json_object_get(rule, "query"), target->text + target->path_size,
	                     denies);
}

/* Only MCP has patterns for methods. */
static bool call_method_matches(const char *wanted, enum endpoint_protocol protocol,
                                const char *method, bool denies)
{
	if (protocol == PROTOCOL_MCP)
		return matches(PATTERN_NAME, wanted, method, strlen(method), denies);
	return strcmp(wanted, "*") == 0 || strcmp(wanted, method) == 0;
}

bool rule_matches_call(const json_t *rule, enum endpoint_protocol protocol,
                       const struct rpc_call *call, bool denies)
{
	const char *method = json_get_text(rule, "method");
	const json_t *tool = json_object_get(rule, "tool");
	if (method && !call_method_matches(method, protocol, call->method, denies))
		return false;
	return !tool || (call->tool &&
	                 any_matches(tool, PATTERN_NAME, call->tool, strlen(call->tool), denies));
}

bool rule_access_allows(const char *access, const struct network_request *request)
{
	static const char *const methods[] = { "GET", "OPTIONS", "POST", "PUT", "PATCH" };
	if (!access || strcmp(access, "full") == 0)
		return access != NULL;
	bool writes = strcmp(access, "read-write") == 0;
	for (size_t i = 0; i < (writes ? ARRAY_SIZE(methods) : 2); i++)
		if (method_matches(methods[i], request->method))
			return writes || !request->upgrade; /* a WebSocket goes both ways */
	return false;
}

static void describe_any(struct buffer *out, const json_t *matcher)
{
	EACH_ITEM (pattern, json_object_get(matcher, "any"))
		buffer_printf(out, "%s%s", pattern.index ? "|" : "",
		              json_string_value(pattern.value));
}

const char *rule_describe(struct buffer *out, const json_t *rule)
{
	const char *path = json_get_text(rule, "path"), *name;
	json_t *tool = json_object_get(rule, "tool"), *matcher;
	buffer_printf(out, "%s%s%s", json_get_text(rule, "method") ?: "*", path || tool ? " " : "",
	              path ?: "");
	describe_any(out, tool);
	const char *separator = " with ";
	json_object_foreach (json_object_get(rule, "query"), name, matcher) {
		buffer_printf(out, "%s%s=", separator, name);
		describe_any(out, matcher);
		separator = " and ";
	}
	return buffer_text(out);
}
