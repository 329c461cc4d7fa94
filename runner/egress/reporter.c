#include "runner/egress/reporter.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"

#define TEXT_MAX (2 * KIB)

struct reporter {
	MUTEX(RANK_EGRESS_REPORTER) mutex;
	struct wire wire;
};

struct reporter *reporter_create(int socket)
{
	struct reporter *reporter = malloc(sizeof(*reporter));
	if (reporter)
		*reporter = (struct reporter){ .wire.fd = socket };
	return reporter;
}

/* If the daemon has gone, the control loop is about to find out. */
void reporter_send_message(struct reporter *reporter, json_t *message)
{
	HOLD(&reporter->mutex);
	IGNORE_RESULT(wire_send(&reporter->wire, message, NULL, NULL));
}

/* Puts `text` in the message, up to the first of `stops`. */
static void put(json_t *message, const char *key, const char *text, const char *stops)
{
	if (!text || !*text)
		return;
	size_t size = strcspn(text, stops);
	AUTO_FREE char *cut = strndup(text, MIN(size, TEXT_MAX));
	if (cut)
		json_object_set_new(message, key, wire_from_bytes(cut));
}

void reporter_send_denial(struct reporter *reporter, const struct denial_report *denial)
{
	json_t *message = json_pack("{s:s}", "event", denial->audit ? "audit" : "denied");
	put(message, "host", denial->host, "");
	if (denial->port)
		json_object_set_new(message, "port", json_integer(denial->port));
	put(message, "binary", denial->binary, "");
	put(message, "method", denial->method, "");
	put(message, "path", denial->path, "?");
	put(message, "rule", denial->rule, "");
	put(message, "reason", denial->reason, "");
	put(message, "cause", denial->cause, "");
	put(message, "call", denial->call, "");
	put(message, "tool", denial->tool, "");
	reporter_send_message(reporter, message);
}
