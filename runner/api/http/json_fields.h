/* json_fields.h - reads a JSON object by a table of its fields.
 *
 * A field that isn't in the table is an error, and a null field counts as absent. Every failure
 * starts with the field's name, as in "limits.memory: ...".
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

/* Reads one field's value into `place`. It isn't called for an absent field. */
typedef int json_field_reader(const json_t *value, void *place, struct error *err);

/* A row with no name ends a table. That row's `read`, if any, gets the unknown fields. */
struct json_field {
	const char *name;
	size_t offset;
	json_field_reader *read;
	/* Instead of `read`: the table of a nested object, whose offsets count from `offset`. */
	const struct json_field *fields;
};

/* The caller frees what was read, after a failure too. */
MUST_CHECK int json_fields_read(const json_t *object, const struct json_field *fields, void *target,
                                struct error *err);

/* Each reader's comment gives the type of its `place`. Strings with a NUL are refused. */
json_field_reader json_field_flag; /* bool */
json_field_reader json_field_text; /* const char *, not empty, and borrowed from the value */
json_field_reader json_field_string_array; /* char **, for wire_vector_free() */
json_field_reader json_field_command;      /* The same, with a program's name first. */
json_field_reader json_field_env;          /* The same, as K=V from an object. */
json_field_reader json_field_labels;       /* json_t *, for json_decref() */
/* These take a number, or a string as a command-line flag would. */
json_field_reader json_field_duration; /* int64_t */
json_field_reader json_field_size;     /* uint64_t, more than 0 */
json_field_reader json_field_count;    /* uint64_t, more than 0 */
json_field_reader json_field_cpus;     /* uint64_t, more than 0, in thousandths */
