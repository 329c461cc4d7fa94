/* fields.h - the one table of the fields of a job's specification.
 *
 * The table drives the client's flags, the encoding on the socket, the body of POST /v1/jobs,
 * validation, MCP's comparison of grants, and the entries in jobfs(1) and OpenAPI (tools/docgen).
 * So a new field needs a member of struct job_spec, a row in fields.c, and the code that uses it.
 *
 * Locking: none is needed.
 */
#pragma once

#include "runner/spec/job_spec.h"

struct spec_field;

/* The JSON that a field takes over HTTP. */
enum field_http_form {
	HTTP_FORM_NONE,
	HTTP_FORM_BOOLEAN,
	HTTP_FORM_STRING,
	HTTP_FORM_DURATION,
	HTTP_FORM_STRINGS, /* an array */
	HTTP_FORM_ENV,     /* an object of strings */
	HTTP_FORM_LABELS,  /* an object of strings */
	HTTP_FORM_LIMITS,  /* an object with a member for each limit */
};

/* How one kind of field is read, written and freed. `parse` and `decode` check what they store. */
struct field_type {
	enum field_http_form http_form;

	/* Sets the field from a flag's value, or adds one item to a list. For a flag that takes no
	 * value, `word` is the flag. NULL if only the client can resolve the field's flags. */
	int (*parse)(struct job_spec *spec, const struct spec_field *field, const char *word,
	             struct error *err);

	/* Returns JSON's null for a field that isn't set, and NULL for no memory. */
	json_t *(*encode)(const struct job_spec *spec, const struct spec_field *field);
	int (*decode)(struct job_spec *spec, const struct spec_field *field, const json_t *value,
	              struct error *err);
	void (*free)(struct job_spec *spec, const struct spec_field *field); /* may be NULL */
};

/* Types for the member at a field's `offset`. */
extern const struct field_type field_type_bool;     /* bool */
extern const struct field_type field_type_choice;   /* enum spec_choice; two flags: yes, then no */
extern const struct field_type field_type_string;   /* char * */
extern const struct field_type field_type_duration; /* int64_t nanoseconds */
extern const struct field_type field_type_strings;  /* char ** */
extern const struct field_type field_type_env;      /* char **, and an object over HTTP */
extern const struct field_type field_type_artifacts_dir; /* char *, made canonical */

/* Types of one field each, which ignore `offset`. */
extern const struct field_type field_type_labels, field_type_policy, field_type_limits,
	field_type_grants, field_type_spaces;

struct spec_flag {
	const char *name;        /* "--space" */
	const char *placeholder; /* for its value; NULL if it takes none */
	const char *help;        /* for --help */
	const char *description; /* sentences for the man page */
	const char *alias;       /* "-t"; may be NULL */
};

enum {
	FIELD_FLAGS_MAX = 3,
	SPEC_FIELDS_MAX = 64, /* rows of both tables together, for arrays that mirror them */
};

struct spec_field {
	const char *key; /* on the socket and over HTTP */
	const struct field_type *type;
	size_t offset; /* in struct job_spec */

	enum spec_setter setter; /* the least trusted who may set the field */
	unsigned traits;         /* of enum spec_trait */

	int (*check)(const char *word, struct error *err); /* a string, or each item; may be NULL */
	size_t max_items;                                  /* of a list or an object */

	struct spec_flag flags[FIELD_FLAGS_MAX]; /* those with a name */
	const char *http_description;            /* for OpenAPI */
	const char *http_schema; /* a schema of openapi.json that narrows a string; may be NULL */
};

/* A row with no key ends the table. */
extern const struct spec_field spec_fields[];

#define EACH_SPEC_FIELD(field)                                                                     \
	for (const struct spec_field *(field) = spec_fields; (field)->key; (field)++)

/* The flags of all fields and then of all limits, by index from 0. False after the last. */
bool spec_flag_at(size_t index, struct spec_flag *out_flag);

/* Applies one of those flags. `value` is NULL for a flag that takes none. -ENOTSUP for the flags
 * that name the caller's own files or variables, which the client resolves. */
MUST_CHECK int job_spec_apply_flag(struct job_spec *spec, const char *flag, const char *value,
                                   struct error *err);
