/* json_fields.h - reading a JSON object by a table of its fields.
 *
 * A field that isn't in the table is an error, and one that is null is absent. Every failure starts
 * with the field's name, as in "limits.memory: ...".
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

/* `place` is left as it is for a field that is absent. */
typedef int field_reader(const json_t *value, void *place, struct error *err);

/* A row with no name ends a table. Its `read`, if any, gets the fields that aren't in it. */
struct field {
	const char *name;
	size_t offset;
	field_reader *read;
	const struct field *fields; /* in the place of `read`, for an object at `offset` */
};

/* What was read is the caller's to free after a failure too. */
MUST_CHECK int fields_read(const json_t *object, const struct field *fields, void *target,
                           struct error *err);

/* Each says what its place is. No string has a NUL. */
field_reader field_flag;     /* bool */
field_reader field_text;     /* const char *, not empty, and borrowed from the value */
field_reader field_words;    /* char **, for wire_vector_free() */
field_reader field_command;  /* likewise, with a program's name first */
field_reader field_env;      /* likewise, of K=V, from an object */
field_reader field_labels;   /* json_t *, for json_decref() */
field_reader field_duration; /* int64_t; this and the rest take a number, or a flag's spelling */
field_reader field_size;     /* uint64_t, more than 0 */
field_reader field_count;    /* likewise */
field_reader field_cpus;     /* likewise, in thousandths */
