/* suggest.c - turns a job's denials into the entries that would allow them, and nothing more.
 *
 * A job chooses much of what its denials say, so every value is checked, has its wildcards escaped,
 * and is quoted.
 */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/policy/advice.h"
#include "runner/policy/network_internal.h"
#include "runner/policy/pattern.h"

enum {
	HTTPS_PORT = 443,
	TEXT_MAX = 500, /* of a path or a program: an event may have cut a longer one */
};

/* The grant that would allow one denied attempt. */
struct suggested_grant {
	char host[HOST_SIZE];
	json_int_t port;                  /* 0 where the name was only looked up */
	const char *protocol;             /* NULL where no request is known */
	struct buffer binary, path, rule; /* as YAML; each may be empty */
	bool encoded_slash;
};

struct suggestion {
	const struct operator_network *operator_network;
	json_t *groups;   /* grants by what they share: {host, port, ..., rules: {YAML: true}} */
	json_t *comments; /* {line: true} */
	size_t grants;
};

static void free_grant(struct suggested_grant *grant)
{
	buffer_free(&grant->binary);
	buffer_free(&grant->path);
	buffer_free(&grant->rule);
}

/* Appends a YAML string that matches only `text`. False for one that can't be written safely. */
static bool quote_literal(struct buffer *out, const char *text)
{
	buffer_printf(out, "\"");
	for (const char *c = text; *c; c++) {
		if (*c < ' ' || *c > '~')
			return false;
		bool is_syntax = !pattern_is_literal((char[]){ *c, '\0' });
		buffer_printf(out, "%s%s%c%s", is_syntax ? "[" : "", strchr("\"\\", *c) ? "\\" : "",
		              *c, is_syntax ? "]" : "");
	}
	buffer_printf(out, "\"");
	return *text && strlen(text) <= TEXT_MAX && out->size <= PATTERN_MAX;
}

/* Quotes a call's method or tool, unless the verdict may have changed it: a verdict has '?' for
 * what it can't print, and cuts what is long. */
static bool quote_name(struct buffer *out, const char *name)
{
	return name && pattern_is_literal(name) && strlen(name) <= 128 && quote_literal(out, name);
}

static bool grant_call(struct suggested_grant *grant, const json_t *denial)
{
	const char *call = json_get_text(denial, "call"), *tool = json_get_text(denial, "tool");
	buffer_printf(&grant->rule, "method: ");
	if (!quote_name(&grant->rule, call))
		return false;
	if (strcmp(grant->protocol, "mcp") != 0 || strcmp(call, MCP_TOOL_CALL) != 0)
		return true;
	buffer_printf(&grant->rule, ", tool: ");
	return quote_name(&grant->rule, tool);
}

static bool grant_request(struct suggested_grant *grant, const json_t *denial, const char *cause)
{
	const char *method = json_get_text(denial, "method"), *path = json_get_text(denial, "path");
	if (!method || !path || strcmp(method, "CONNECT") == 0)
		return strcmp(cause, "host") == 0 || strcmp(cause, "program") == 0;
	struct http_target target;
	if (http_target_normalize(path, strcspn(path, "?"), &target, NULL) < 0 ||
	    !quote_literal(&grant->path, target.text))
		return false;
	grant->encoded_slash = target.encoded_slash;
	if (endpoint_protocol_is_rpc(endpoint_protocol_from_name(cause))) {
		grant->protocol = cause;
		return grant_call(grant, denial);
	}
	grant->protocol = "rest";
	buffer_printf(&grant->rule, "method: \"%s\", path: %s", method, buffer_text(&grant->path));
	buffer_free(&grant->path);
	return *method && !method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")];
}

static bool an_entry_could_help(const char *cause)
{
	static const char *const causes[] = {
		"host", "program", "request", "upgrade", "encoded_slash", "mcp", "json-rpc",
	};
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (strcmp(causes[i], cause) == 0)
			return true;
	return false;
}

static json_int_t port_of(const json_t *object)
{
	return json_get_integer(object, "port");
}

/* Fills in the grant for a denial. Returns NULL, or why there can be none. */
static const char *find_grant(const struct operator_network *operator_network, const json_t *denial,
                              struct suggested_grant *grant)
{
	const char *cause = json_get_text_or_empty(denial, "cause"),
		   *binary = json_get_text(denial, "binary");
	struct in6_addr address;
	if (!an_entry_could_help(cause) ||
	    host_normalize(json_get_text_or_empty(denial, "host"), grant->host, NULL) < 0)
		return json_get_text(denial, "reason") ?: "no entry could allow it";
	if (host_address(grant->host, &address) && address_scope(&address) == ADDRESS_FORBIDDEN)
		return "no policy can grant that address";
	if (!operator_network_allows(operator_network, grant->host))
		return "the store's network.mode doesn't allow that host";
	grant->port = port_of(denial);
	if (operator_network_find_port_mismatch(operator_network, grant->host,
	                                        grant->port ?: HTTPS_PORT))
		return "the store's network.hosts has that name only for another port";
	if (binary &&
	    (*binary != '/' || strstr(binary, "/..") || !quote_literal(&grant->binary, binary)))
		return "the program's path is too odd for a rule";
	return grant_request(grant, denial, cause) ? NULL : "it is too odd or too long for a rule";
}

static json_t *find_group(json_t *groups, const struct suggested_grant *grant)
{
	AUTO_BUFFER struct buffer key = { 0 };
	const char *binary = buffer_text(&grant->binary), *path = buffer_text(&grant->path);
	buffer_printf(&key, "%s %lld %s %s %s", grant->host, grant->port, grant->protocol ?: "",
	              binary, path);
	if (!json_object_get(groups, key.data))
		json_object_set_new(groups, key.data,
		                    json_pack("{s:s, s:I, s:s*, s:s, s:s, s:{}}", "host",
		                              grant->host, "port", grant->port, "protocol",
		                              grant->protocol, "binary", binary, "path", path,
		                              "rules"));
	return json_object_get(groups, key.data);
}

static bool add_comment(struct suggestion *suggestion, const json_t *denial, const char *why)
{
	const char *method = json_get_text(denial, "method"), *host = json_get_text(denial, "host");
	char line[768], port[24] = "";
	if (port_of(denial))
		(void)snprintf(port, sizeof(port), ":%lld", port_of(denial));
	(void)snprintf(line, sizeof(line), "%.32s%s%.253s%s%.100s%s%.300s", method ?: "",
	               method ? " " : "", host ?: "", port, json_get_text_or_empty(denial, "path"),
	               host ? ": " : "", why);
	network_verdict_quote(line, sizeof(line), line);
	return json_object_set_new(suggestion->comments, line, json_true()) == 0;
}

static bool add_denial(struct suggestion *suggestion, const json_t *denial)
{
	CLEANUP(free_grant) struct suggested_grant grant = { 0 };
	const char *obstacle = find_grant(suggestion->operator_network, denial, &grant);
	if (obstacle)
		return add_comment(suggestion, denial, obstacle);
	if (suggestion->grants == SUGGESTIONS_MAX)
		return add_comment(suggestion, NULL,
		                   "the rest, since this is as much as is suggested at once");
	json_t *group = find_group(suggestion->groups, &grant);
	json_t *rules = json_object_get(group, "rules");
	suggestion->grants += !json_object_get(rules, buffer_text(&grant.rule));
	return !grant.binary.failed && !grant.path.failed && !grant.rule.failed &&
	       json_object_set_new(rules, buffer_text(&grant.rule), json_true()) == 0 &&
	       (!grant.encoded_slash || json_object_set_new(group, "slash", json_true()) == 0);
}

static bool have_same(const json_t *one, const json_t *other, const char *key)
{
	return json_equal(json_object_get(one, key), json_object_get(other, key));
}

/* Whether another group makes this one needless or harmful: any endpoint lets its name be looked
 * up, and rules would switch off an endpoint that has none. */
static bool is_covered(json_t *groups, const json_t *group)
{
	const char *key;
	const json_t *other;
	json_object_foreach (groups, key, other) {
		if (other == group || !have_same(group, other, "host") || !port_of(other))
			continue;
		if (!port_of(group) ||
		    (have_same(group, other, "port") && have_same(group, other, "binary") &&
		     !json_get_text(other, "protocol")))
			return true;
	}
	return false;
}

static void write_name(struct buffer *text, const char *host, json_t *taken)
{
	char name[100];
	(void)snprintf(name, sizeof(name), "%.80s", host);
	for (unsigned number = 2; json_object_get(taken, name); number++)
		(void)snprintf(name, sizeof(name), "%.80s-%u", host, number);
	text->failed |= json_object_set_new(taken, name, json_true()) < 0;
	buffer_printf(text, "  \"%s\":\n", name);
}

static void write_rules(struct buffer *text, const json_t *group)
{
	const char *protocol = json_get_text(group, "protocol"), *rule;
	const json_t *value;
	if (!protocol) {
		buffer_printf(text, "        # No request was seen, so this allows any.\n");
		return;
	}
	if (*json_get_text(group, "path"))
		buffer_printf(text, "        path: %s\n", json_get_text(group, "path"));
	buffer_printf(text,
	              "        protocol: %s\n        enforcement: enforce\n%s        rules:\n",
	              protocol,
	              json_object_get(group, "slash") ? "        allow_encoded_slash: true\n" : "");
	json_object_foreach (json_object_get(group, "rules"), rule, value)
		buffer_printf(text, "          - allow: {%s}\n", rule);
}

static void write_entry(struct buffer *text, const json_t *group, const json_t *binaries,
                        json_t *taken)
{
	write_name(text, json_get_text(group, "host"), taken);
	buffer_printf(text, "    endpoints:\n      - host: \"%s\"\n        port: %lld%s\n",
	              json_get_text(group, "host"), port_of(group) ?: HTTPS_PORT,
	              port_of(group) ? "" : "  # a guess: the name was only looked up");
	write_rules(text, group);
	EACH_ITEM (binary, binaries)
		buffer_printf(text, "%s      - path: %s\n", binary.index ? "" : "    binaries:\n",
		              json_string_value(binary.value));
}

/* Merges groups that differ only in their program, to share an entry. Returns {group, binaries} for
 * each entry, or NULL when out of memory. */
static json_t *merge_groups(json_t *groups)
{
	AUTO_JSON json_t *merged = json_object();
	const char *key;
	json_t *group;
	json_object_foreach (groups, key, group) {
		if (is_covered(groups, group))
			continue;
		AUTO_JSON json_t *shared = json_copy(group);
		bool known = *json_get_text(group, "binary");
		json_object_set_new(shared, "binary", json_boolean(known));
		AUTO_FREE char *name = json_dumps(shared, JSON_SORT_KEYS);
		if (!json_object_get(merged, name))
			json_object_set_new(merged, name,
			                    json_pack("{s:O, s:[]}", "group", group, "binaries"));
		json_t *binaries = json_object_get(json_object_get(merged, name), "binaries");
		if (!binaries ||
		    (known && json_array_append(binaries, json_object_get(group, "binary")) < 0))
			return NULL;
	}
	return TAKE(merged);
}

static const char *explain_no_denials(const json_t *entries, bool has_gaps)
{
	if (has_gaps)
		return "No denial was recorded. The job's policy was replaced or its proxy was "
		       "lost, "
		       "and nothing is recorded while a job has no proxy.";
	if (json_object_size(entries) > 0)
		return "The job was denied nothing.";
	return "The job had no network, so its attempts weren't recorded. They are under a policy "
	       "with any entry, such as `packages`.";
}

int policy_suggest(const struct operator_network *operator_network, const json_t *entries,
                   const json_t *denials, bool has_gaps, struct buffer *text, struct error *err)
{
	AUTO_JSON json_t *groups = json_object(), *comments = json_object();
	AUTO_JSON json_t *taken = entries ? json_copy((json_t *)entries) : json_object();
	struct suggestion suggestion = { operator_network, groups, comments };
	EACH_ITEM (denial, denials)
		if (!add_denial(&suggestion, denial.value))
			return error_oom(err);

	const char *key;
	const json_t *value;
	if (json_array_size(denials) == 0)
		buffer_printf(text, "# %s\n", explain_no_denials(entries, has_gaps));
	json_object_foreach (comments, key, value)
		buffer_printf(text, "# Not suggested: %s\n", key);
	if (suggestion.grants > 0)
		buffer_printf(text,
		              "# Add to the job's policy what it should be allowed of this.\n");
	buffer_printf(text, "version: 1\nnetwork_policies:%s\n", suggestion.grants ? "" : " {}");
	AUTO_JSON json_t *merged = merge_groups(groups);
	json_object_foreach (merged, key, value)
		write_entry(text, json_object_get(value, "group"),
		            json_object_get(value, "binaries"), taken);
	return text->failed || !merged ? error_oom(err) : 0;
}
