/* denials.c - sanitizes the proxy's reports, groups them by kind, and emits their events. */
#include "runner/job/network/denials.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/job/records/internal.h"

enum {
	EXAMPLES_MAX = 3
};

static const struct {
	const char *event, *verb, *command; /* the command shows more */
} types[] = {
	[DENIAL_DENIED] = { "network.denied", "denied", "policy suggest" },
	[DENIAL_AUDITED] = { "network.audit", "let through, but only by 'enforcement: audit',",
	                     "policy suggest" },
	[DENIAL_HANDSHAKE] = { "network.handshake_failed", "the TLS handshake failed in",
	                       "events" },
};

static const struct {
	const char *key;
	size_t bytes_max;
	bool optional; /* If missing, it is left out of the event instead of being null. */
} text_fields[] = {
	{ "host", 256 },       { "binary", 512 },     { "method", 32 },
	{ "path", 1024 },      { "rule", 128 },       { "reason", 512 },
	{ "cause", 32, true }, { "call", 256, true }, { "tool", 256, true },
};

/* Returns NULL if the message has no such text. */
static json_t *sanitize_text(const json_t *message, const char *key, size_t bytes_max)
{
	AUTO_FREE char *bytes = wire_to_bytes(json_object_get(message, key));
	AUTO_BUFFER struct buffer text = { 0 };
	if (!bytes || !*bytes)
		return NULL;
	size_t size = strcspn(bytes, strcmp(key, "path") == 0 ? "?" : "");
	bytes[MIN(size, bytes_max)] = '\0';
	return json_string(text_as_utf8(&text, bytes));
}

static json_t *sanitize(const json_t *message)
{
	json_int_t port = json_get_integer(message, "port");
	json_t *data = json_pack("{s:n, s:o}", "host", "port",
	                         port > 0 && port <= UINT16_MAX ? json_integer(port) : json_null());
	for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++) {
		json_t *text = sanitize_text(message, text_fields[i].key, text_fields[i].bytes_max);
		if (text || !text_fields[i].optional)
			json_object_set_new(data, text_fields[i].key, text ?: json_null());
	}
	return data;
}

/* Consumes `owned_data`. Returns NULL if a new kind would exceed `kinds_max`, or for no memory. */
static json_t *find_or_add_kind(json_t *kinds, json_t *owned_data, size_t kinds_max)
{
	AUTO_JSON json_t *data = owned_data;
	AUTO_FREE char *key = json_dumps(data, JSON_COMPACT);
	if (!json_object_get(kinds, key) && json_object_size(kinds) < kinds_max)
		json_object_set_new(
			kinds, key,
			json_pack("{s:O, s:i, s:i}", "data", data, "count", 0, "latest", 0));
	return json_object_get(kinds, key);
}

static json_t *overflow_kind(void)
{
	AUTO_JSON json_t *message = json_pack(
		"{s:o}", "reason",
		json_sprintf(
			"a job's events tell %d kinds of these apart, and this counts the rest",
			DENIAL_KINDS_MAX));
	return sanitize(message);
}

static bool is_power_of_ten(json_int_t count)
{
	while (count >= 10 && count % 10 == 0)
		count /= 10;
	return count == 1;
}

static void emit_event(struct denials *denials, enum denial_type type, const json_t *kind)
{
	json_t *data = json_copy(json_object_get(kind, "data"));
	json_object_set_new(data, "count", json_integer(json_get_integer(kind, "count")));
	event_log_add(denials->event_log, types[type].event, data);
}

void denials_add(struct denials *denials, enum denial_type type, const json_t *message)
{
	json_t *kinds = denials->kinds[type] = denials->kinds[type] ?: json_object();
	json_t *kind = find_or_add_kind(kinds, sanitize(message), DENIAL_KINDS_MAX)
	                       ?: find_or_add_kind(kinds, overflow_kind(), SIZE_MAX);
	json_int_t count = json_get_integer(kind, "count") + 1;
	json_integer_set(json_object_get(kind, "count"), count);
	json_integer_set(json_object_get(kind, "latest"), (json_int_t)++denials->totals[type]);
	if (kind && is_power_of_ten(count))
		emit_event(denials, type, kind);
}

void denials_flush(struct denials *denials)
{
	const char *key;
	const json_t *kind;
	for (enum denial_type type = 0; type < DENIAL_TYPES; type++)
		json_object_foreach (denials->kinds[type], key, kind)
			if (!is_power_of_ten(json_get_integer(kind, "count")))
				emit_event(denials, type, kind);
}

/* Adds a line such as "GET api.example.com:443/v1/x: the reason". */
static void add_example_hint(json_t *hints, const json_t *data)
{
	const char *method = json_get_text_or_empty(data, "method"),
		   *host = json_get_text_or_empty(data, "host");
	char port[24] = "";
	if (json_get_integer(data, "port"))
		(void)snprintf(port, sizeof(port), ":%lld", json_get_integer(data, "port"));
	limit_hints_add(hints, "  %s%s%s%s%.120s%s%s", method, *method ? " " : "", host, port,
	                json_get_text_or_empty(data, "path"), *host ? ": " : "",
	                json_get_text_or_empty(data, "reason"));
}

void denials_add_hints(const struct denials *denials, const uint64_t before[DENIAL_TYPES],
                       const char *job_id, json_t *hints)
{
	for (enum denial_type type = 0; type < DENIAL_TYPES; type++) {
		unsigned long long count = denials->totals[type] - before[type];
		if (count == 0)
			continue;
		limit_hints_add(hints, "network: %s %llu attempt%s: see `jobfs %s %s`",
		                types[type].verb, count, count == 1 ? "" : "s", types[type].command,
		                job_id);
		const char *key;
		const json_t *kind;
		size_t shown = 0;
		json_object_foreach (denials->kinds[type], key, kind)
			if ((uint64_t)json_get_integer(kind, "latest") > before[type] &&
			    shown++ < EXAMPLES_MAX)
				add_example_hint(hints, json_object_get(kind, "data"));
		if (shown > EXAMPLES_MAX)
			limit_hints_add(hints, "  and more in `jobfs events %s`", job_id);
	}
}

void denials_free(struct denials *denials)
{
	for (enum denial_type type = 0; type < DENIAL_TYPES; type++)
		json_decref(TAKE(denials->kinds[type]));
}
