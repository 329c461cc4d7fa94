/* schema_reader.h - places in a document that is being read, and errors that name them. Private to
 * schema.c and shape.c. */
#pragma once

#include "runner/policy/document.h"
#include "runner/policy/schema.h"

struct schema_reader {
	const char *name;
	yaml_document_t *document;
	char *target;
	struct error *err;
};

/* A node, and the keys that lead to it, such as "limits.scratch". Those of the root are "". */
struct schema_location {
	const yaml_node_t *node;
	char keys[128];
};

struct schema_location schema_location_child(const struct schema_reader *reader,
                                             const struct schema_location *parent, int index,
                                             const char *key);

/* Puts the place before a failure that was already described. Returns rc. */
static inline int schema_location_wrap_error(const struct schema_reader *reader,
                                             const struct schema_location *place, int rc)
{
	if (*place->keys)
		error_prepend(reader->err, "%s", place->keys);
	return document_wrap_error(reader->err, rc, reader->name, place->node->start_mark);
}

#define schema_location_error(reader, place, ...)                                                  \
	schema_location_wrap_error(reader, place, error_msg((reader)->err, EINVAL, __VA_ARGS__))

MUST_CHECK int schema_check_scalar(const struct schema_reader *reader,
                                   const struct schema_location *place);

/* Refuses an unquoted value that looks like several, which YAML takes for one: it goes on over more
 * than one line, or has a comma where `commas` allows none. */
MUST_CHECK int schema_check_single_value(const struct schema_reader *reader,
                                         const struct schema_location *place,
                                         enum schema_commas commas);

const char *schema_node_text(const yaml_node_t *scalar);
bool schema_node_is_empty(const yaml_node_t *node);

/* The first of a section's pairs with this key, or NULL. */
const yaml_node_pair_t *schema_reader_find_pair(const struct schema_reader *reader,
                                                const yaml_node_t *section, const char *name);

/* The pair's row. Refuses a key that is unknown or repeated, or unsupported and not empty. */
MUST_CHECK int schema_reader_find_key(const struct schema_reader *reader,
                                      const struct schema_location *section,
                                      const yaml_node_pair_t *pair, const struct schema_key *keys,
                                      const struct schema_key **out_key);

MUST_CHECK int shape_read(const struct schema_reader *reader, const struct schema_location *place,
                          const struct shape *shape, json_t **out_value);
