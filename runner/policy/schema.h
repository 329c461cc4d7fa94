/* schema.h - reads a YAML file into a struct, as a table of its keys directs.
 *
 * Whatever the table doesn't list is an error, "name:line:column: key: what is wrong". Only what
 * it lists is visited, so an alias can't make the work larger than the table allows, nor
 * give a shape more values than a file may have.
 *
 * Ownership: strings and lists stored in the target are the caller's, after a failure too.
 * Locking:   none is needed.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

#define SCHEMA_BYTES_MAX MIB
enum {
	SCHEMA_VALUE_MAX = 4095, /* bytes of one value: the longest path */
	SCHEMA_LIST_MAX = 256,   /* items of one list, or named sections of one section */
};

/* Checks one value and stores it in `field`. The reader adds the location to the error. */
typedef int schema_parser(const char *text, void *field, struct error *err);

/* Where a list's item or a shape's value may have a comma without being quoted. */
enum schema_commas {
	COMMAS_NONE,
	COMMAS_IN_BRACES,
	COMMAS_ANYWHERE,
};

/* A value that nests too freely for a struct, and is read into JSON. It sets `item` or `named`, or
 * one or both of `parse` and `keys`. Lists are sets: they come out sorted, without repeats. */
typedef int shape_parser(const char *text, json_t **out_value, struct error *err);
struct shape {
	shape_parser *parse;           /* a single value */
	const struct schema_key *keys; /* a section, whose rows set `shape` or `unsupported` */
	const struct shape *item;      /* a list */
	const struct shape *named;     /* a section whose names the file chooses */
	shape_parser *parse_name;      /* with `named`: gives the name as a string */

	/* Runs after the parts of a section, and may change it. */
	int (*finish)(json_t *value, struct error *err);

	enum schema_commas commas; /* with `parse` */
};

/* Sorts a list, which may be NULL, and drops its repeats. For a `finish` that has changed the
 * items. */
MUST_CHECK int shape_sort(json_t *list, struct error *err);

/* A row sets one of `parse`, `parse_item`, `keys`, `shape` and `unsupported`. An empty row ends a
 * table. */
struct schema_key {
	const char *name;
	size_t offset; /* of the field, from the start of the whole target */
	bool required;
	enum schema_commas commas; /* with `parse_item` */

	schema_parser *parse;          /* a single value */
	schema_parser *parse_item;     /* a list: the field is a NULL-terminated char **, and this
	                                  fills one char * of it */
	const struct schema_key *keys; /* a section */
	const struct shape *shape;     /* the field is a json_t *, NULL so far */
	const char *unsupported;       /* why the key is refused, unless it is empty */

	/* With `keys`: the file chooses the names in this section, and each name has a section with
	 * these keys. `begin_named` is called before each such section, and `finish` after it. They
	 * are read after the keys beside this one, on which they may depend. */
	int (*begin_named)(const char *name, void *target, struct error *err);

	/* For a section that is present: runs after its keys, for rules that span several. */
	int (*finish)(void *target, struct error *err);
};

/* Reads `text` into `target`, and leaves alone the fields of keys that the text doesn't have.
 * `name` is the file's, for errors. */
MUST_CHECK int schema_read(const char *name, const char *text, size_t size,
                           const struct schema_key *keys, void *target, struct error *err);

schema_parser schema_bool;     /* bool */
schema_parser schema_count;    /* uint64_t, more than 0 */
schema_parser schema_size;     /* uint64_t, more than 0 */
schema_parser schema_cpus;     /* uint64_t thousandths, more than 0 */
schema_parser schema_duration; /* int64_t nanoseconds */
schema_parser schema_path;     /* char *: absolute, with no ".", "..", "//" or trailing "/" */
