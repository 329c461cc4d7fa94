#include "runner/egress/reporter.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"

#define TEXT_MAX (2 * KIB)

struct reporter {
	MUTEX(RANK_EGRESS_REPORTER) lock;
	struct wire wire;
};

struct reporter *reporter_create(int socket)
{
	struct reporter *reporter = malloc(sizeof(*reporter));
	if (reporter)
		*reporter = (struct reporter){ .wire.fd = socket };
	return reporter;
}

/* A failure is ignored: if the daemon has gone, the main thread is about to find out. */
void reporter_send_message(struct reporter *reporter, json_t *message)
{
	HOLD(&reporter->lock);
	IGNORE_RESULT(wire_send(&reporter->wire, message, NULL, NULL));
}

/* Sets `key` to `text`, cut at the first byte of `stops` or at TEXT_MAX. An empty text is left
 * out. */
static void set_text(json_t *message, const char *key, const char *text, const char *stops)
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
	json_t *message = json_pack("{s:s}", "event", denial->event ?: "denied");
	set_text(message, "host", denial->host, "");
	if (denial->port)
		json_object_set_new(message, "port", json_integer(denial->port));
	set_text(message, "binary", denial->binary, "");
	set_text(message, "method", denial->method, "");
	set_text(message, "path", denial->path, "?");
	set_text(message, "rule", denial->rule, "");
	set_text(message, "reason", denial->reason, "");
	set_text(message, "cause", denial->cause, "");
	set_text(message, "call", denial->call, "");
	set_text(message, "tool", denial->tool, "");
	reporter_send_message(reporter, message);
}
