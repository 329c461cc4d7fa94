/* fields.h - the values of a record as people read them, safe for a terminal. */
#pragma once

#include "fs/base/wire.h"

/* Appends `value`, which is never NULL or null, to `out`. `record` is the object that holds it. */
typedef void field_format(struct buffer *out, const json_t *value, const json_t *record);

/* An empty row ends a table. */
struct field {
	const char *title;
	const char *key;
	field_format *format;
	const char *within; /* the key of the inner object that holds it, if any */
	bool flush_right;
};

field_format field_plain; /* a string or a whole number */
field_format field_size, field_seconds, field_time, field_labels;
field_format field_command, field_command_start;
field_format field_path; /* an artifact's, by its exact bytes */

/* Appends the field's text, which is nothing if the record has no such value. */
void field_text(struct buffer *out, const struct field *field, const json_t *record);

/* Prints a line for each field that has a value. */
MUST_CHECK int fields_print(const struct field *fields, const json_t *record, struct error *err);
