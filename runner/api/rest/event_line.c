/* event_line.c - finds the id and type of each stored event without parsing its JSON. */
#include "runner/api/rest/internal.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"

#define BEFORE_ID "{\"id\":"
#define BEFORE_TYPE ",\"type\":\""

/* The event log starts each line with the event's id and type, and a type has no escapes. */
bool event_line_next(const struct buffer *lines, struct event_line *line)
{
	const char *text = line->text ? line->text + line->size + 1 : buffer_text(lines);
	const char *end = strchr(text, '\n');
	if (!end || !text_starts(text, BEFORE_ID))
		return false;
	char *rest;
	uint64_t id = strtoull(text + strlen(BEFORE_ID), &rest, 10);
	if (!text_starts(rest, BEFORE_TYPE))
		return false;
	const char *type = rest + strlen(BEFORE_TYPE);
	*line = (struct event_line){ id, type, strcspn(type, "\"\n"), text, (size_t)(end - text) };
	return true;
}
