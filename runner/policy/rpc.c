/* rpc.c - finds the calls in a JSON-RPC or MCP body, and refuses a body that servers could read in
 * another way. */
#include "runner/policy/network_internal.h"

#include <string.h>

enum {
	TOOL_NAME_MAX = 128,
	VALUES_MAX = 100000, /* each may take a hundred times its text in memory */
};

/* Estimates the number of JSON values by counting the ',', '[' and '{' that a value can follow. */
static size_t count_values(const char *text, size_t size)
{
	size_t count = 0;
	bool quoted = false;
	for (size_t at = 0; at < size; at++) {
		if (text[at] == '"')
			quoted = !quoted;
		else if (quoted)
			at += text[at] == '\\';
		else
			count += text[at] == ',' || text[at] == '[' || text[at] == '{';
	}
	return count;
}

/* Returns a member's string, or NULL. A string with a NUL, where some servers would end it, gives
 * NULL too. */
static const char *get_text_without_nul(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	const char *text = json_string_value(value);
	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

/* Some servers, such as Go's, take "Method" for "method", and even "paramſ" for "params". */
static bool has_only_known_keys(const json_t *message)
{
	static const char *const keys[] = {
		"jsonrpc", "id", "method", "params", "result", "error"
	};
	size_t known = 0;
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		known += json_object_get(message, keys[i]) != NULL;
	return known == json_object_size(message);
}

static const char *tool_of(json_t *params)
{
	const char *key;
	json_t *value;
	json_object_foreach (params, key, value)
		if (strcasecmp(key, "name") == 0 && strcmp(key, "name") != 0)
			return NULL;
	return get_text_without_nul(params, "name");
}

static const char *read_message(struct rpc_body *body, const json_t *message)
{
	if (strcmp(get_text_without_nul(message, "jsonrpc") ?: "", "2.0") != 0)
		return "a message is not JSON-RPC 2.0";
	if (!has_only_known_keys(message))
		return "a message has a key that JSON-RPC doesn't";
	struct rpc_call call = { .method = get_text_without_nul(message, "method") };
	bool responds = json_object_get(message, "result") || json_object_get(message, "error");
	if (responds ? json_object_get(message, "method") != NULL : !call.method)
		return "a message is not clearly a call or a response";
	if (call.method && strcmp(call.method, MCP_TOOL_CALL) == 0)
		call.tool = tool_of(json_object_get(message, "params"));
	return buffer_append(&body->calls, &call, sizeof(call)) ? NULL : "memory ran out";
}

const char *rpc_read(struct rpc_body *body, const char *text, size_t size)
{
	if (count_values(text, size) > VALUES_MAX)
		return "it has more than 100000 values";
	size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
	body->document = json_loadb(text ?: "", size, flags, NULL);
	if (!body->document)
		return "it is not JSON, or repeats a key";
	if (!json_is_array(body->document))
		return read_message(body, body->document);
	const char *flaw = json_array_size(body->document) ? NULL : "the batch is empty";
	for (size_t i = 0; !flaw && i < json_array_size(body->document); i++)
		flaw = read_message(body, json_array_get(body->document, i));
	return flaw;
}

void rpc_free(struct rpc_body *body)
{
	buffer_free(&body->calls);
	json_decref(body->document);
}

bool rpc_is_plain_name(const char *name)
{
	size_t size =
		strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-");
	return size > 0 && size <= TOOL_NAME_MAX && !name[size];
}
