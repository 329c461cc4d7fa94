/* schema_reader.h - locations in a document that is being read, and the checks whose errors name
 * them. Shared by schema.c and schema_shape.c, and private to them. */
#pragma once

#include "runner/policy/document.h"
#include "runner/policy/schema.h"

struct schema_reader {
	const char *name;
	yaml_document_t *document;
	char *target;
	struct error *err;
};

/* A node, and the keys that lead to it, such as "limits.scratch". The root's keys are "". */
struct schema_location {
	const yaml_node_t *node;
	char keys[128];
};

/* The location of the document's node `index`, below `parent`. `key` is "" for a list's item or a
 * key. */
struct schema_location schema_location_child(const struct schema_reader *reader,
                                             const struct schema_location *parent, int index,
                                             const char *key);

/* Puts the location before a failure that was already described. Returns rc. */
static inline int schema_location_wrap_error(const struct schema_reader *reader,
                                             const struct schema_location *location, int rc)
{
	if (*location->keys)
		error_prepend(reader->err, "%s", location->keys);
	return document_wrap_error(reader->err, rc, reader->name, location->node->start_mark);
}

#define schema_location_error(reader, location, ...)                                               \
	schema_location_wrap_error(reader, location, error_msg((reader)->err, EINVAL, __VA_ARGS__))

/* Steps through a section's pairs: pass NULL for the first, and NULL follows the last. A node that
 * is no mapping has no pairs. */
const yaml_node_pair_t *schema_next_pair(const yaml_node_t *section, const yaml_node_pair_t *after);

/* Refuses all but a scalar that is within SCHEMA_VALUE_MAX and has no NUL. */
MUST_CHECK int schema_check_scalar(const struct schema_reader *reader,
                                   const struct schema_location *location);

/* As schema_check_scalar(), and refuses YAML's null too. */
MUST_CHECK int schema_check_value(const struct schema_reader *reader,
                                  const struct schema_location *location);

/* Refuses all but a list within SCHEMA_LIST_MAX, and null, which has no items. */
MUST_CHECK int schema_count_items(const struct schema_reader *reader,
                                  const struct schema_location *location, size_t *out_count);

/* Refuses all but a mapping and null. The error suggests `example_key`. */
MUST_CHECK int schema_check_section(const struct schema_reader *reader,
                                    const struct schema_location *location,
                                    const char *example_key);

/* Refuses an unquoted value that looks like several, which YAML takes for one: it goes on over more
 * than one line, or has a comma where `commas` allows none. */
MUST_CHECK int schema_check_single_value(const struct schema_reader *reader,
                                         const struct schema_location *location,
                                         enum schema_commas commas);

const char *schema_node_text(const yaml_node_t *scalar);
bool schema_node_is_empty(const yaml_node_t *node);

/* The first of a section's pairs with this key, or NULL. */
const yaml_node_pair_t *schema_reader_find_pair(const struct schema_reader *reader,
                                                const yaml_node_t *section, const char *name);

/* Finds the row of `keys` for a pair. Refuses a key that is unknown or repeated, or unsupported and
 * not empty. */
MUST_CHECK int schema_reader_find_key(const struct schema_reader *reader,
                                      const struct schema_location *section,
                                      const yaml_node_pair_t *pair, const struct schema_key *keys,
                                      const struct schema_key **out_key);

/* schema_shape.c: reads the node into a new JSON value. */
MUST_CHECK int shape_read(const struct schema_reader *reader,
                          const struct schema_location *location, const struct shape *shape,
                          json_t **out_value);
