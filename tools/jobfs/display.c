#include "tools/jobfs/display.h"

#include <stdio.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"

enum {
	COMMAND_START_BYTES = 48
};

void display_plain(struct buffer *out, const json_t *value, const json_t *record)
{
	if (json_is_integer(value))
		buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else
		text_for_terminal(out, json_string_value(value) ?: "");
}

void display_size(struct buffer *out, const json_t *value, const json_t *record)
{
	buffer_printf(out, "%s", size_format((uint64_t)json_integer_value(value)).text);
}

void display_seconds(struct buffer *out, const json_t *value, const json_t *record)
{
	buffer_printf(out, "%s",
	              duration_format((int64_t)(json_number_value(value) * SECOND)).text);
}

/* Shows a time in the local time zone, as ls(1) does. */
void display_time(struct buffer *out, const json_t *value, const json_t *record)
{
	struct tm parts = { 0 };
	if (!strptime(json_string_value(value) ?: "", "%Y-%m-%dT%H:%M:%S", &parts))
		return;
	time_t time = timegm(&parts);
	char text[32];
	if (localtime_r(&time, &parts))
		buffer_append(out, text, strftime(text, sizeof(text), "%F %T", &parts));
}

void display_labels(struct buffer *out, const json_t *value, const json_t *record)
{
	const char *name, *separator = "";
	const json_t *label;
	json_object_foreach ((json_t *)value, name, label) {
		buffer_printf(out, "%s", separator);
		text_for_terminal(out, name);
		buffer_printf(out, "=");
		display_plain(out, label, value);
		separator = ", ";
	}
}

void display_command(struct buffer *out, const json_t *value, const json_t *record)
{
	for (size_t i = 0; i < json_array_size(value); i++) {
		const char *word = json_string_value(json_array_get(value, i)) ?: "";
		bool plain = *word && !strpbrk(word, " \t\n'\"\\$&|;<>()*?");
		const char *quote = "";
		if (!plain)
			quote = strchr(word, '\'') ? "\"" : "'";
		buffer_printf(out, "%s%s", i > 0 ? " " : "", quote);
		text_for_terminal(out, word);
		buffer_printf(out, "%s", quote);
	}
}

void display_command_start(struct buffer *out, const json_t *value, const json_t *record)
{
	AUTO_BUFFER struct buffer whole = { 0 };
	display_command(&whole, value, record);
	const char *text = buffer_text(&whole);
	size_t size = MIN(whole.size, COMMAND_START_BYTES);
	while ((text[size] & 0xc0) == 0x80) /* inside a character */
		size--;
	buffer_printf(out, "%.*s%s", (int)size, text, text[size] ? "..." : "");
}

void display_path(struct buffer *out, const json_t *value, const json_t *record)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	const char *hex = json_get_text(record, "path_hex");
	const char *exact = hex ? text_unhex(&bytes, hex) : NULL;
	if (exact)
		text_for_terminal(out, exact);
	else
		display_plain(out, value, record);
}

void display_field_text(struct buffer *out, const struct display_field *field, const json_t *record)
{
	if (field->parent_key)
		record = json_object_get(record, field->parent_key);
	const json_t *value = json_object_get(record, field->key);
	if (value && !json_is_null(value))
		field->format(out, value, record);
}

int display_print_fields(const struct display_field *fields, const json_t *record,
                         struct error *err)
{
	size_t width = 0;
	for (const struct display_field *field = fields; field->title; field++)
		width = MAX(width, strlen(field->title));
	for (const struct display_field *field = fields; field->title; field++) {
		AUTO_BUFFER struct buffer text = { 0 };
		display_field_text(&text, field, record);
		if (text.failed)
			return error_oom(err);
		if (text.size > 0)
			printf("%-*s  %s\n", (int)width, field->title, text.data);
	}
	return 0;
}
