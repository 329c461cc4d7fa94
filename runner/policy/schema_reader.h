/* schema_reader.h - places in a document that is being read, and errors that name them. Private to
 * schema.c and shape.c. */
#pragma once

#include "runner/policy/document.h"
#include "runner/policy/schema.h"

struct reader {
	const char *name;
	yaml_document_t *document;
	char *target;
	struct error *err;
};

/* A node, and the keys that lead to it, such as "limits.scratch". Those of the root are "". */
struct place {
	const yaml_node_t *node;
	char keys[128];
};

struct place place_of(const struct reader *reader, const struct place *parent, int index,
                      const char *key);

/* Puts the place before a failure that was already described. Returns rc. */
static inline int place_locate(const struct reader *reader, const struct place *place, int rc)
{
	if (*place->keys)
		error_prepend(reader->err, "%s", place->keys);
	return document_locate(reader->err, rc, reader->name, place->node->start_mark);
}

#define place_refuse(reader, place, ...)                                                           \
	place_locate(reader, place, error_say((reader)->err, EINVAL, __VA_ARGS__))

MUST_CHECK int place_check_scalar(const struct reader *reader, const struct place *place);

/* Refuses an unquoted value that looks like several, which YAML takes for one: it goes on over more
 * than one line, or has a comma where `commas` allows none. */
MUST_CHECK int place_check_one_value(const struct reader *reader, const struct place *place,
                                     enum schema_commas commas);

const char *node_text(const yaml_node_t *scalar);
bool node_is_empty(const yaml_node_t *node);

/* The first of a section's pairs with this key, or NULL. */
const yaml_node_pair_t *reader_find_pair(const struct reader *reader, const yaml_node_t *section,
                                         const char *name);

/* The pair's row. Refuses a key that is unknown or repeated, or unsupported and not empty. */
MUST_CHECK int reader_find_key(const struct reader *reader, const struct place *section,
                               const yaml_node_pair_t *pair, const struct schema_key *keys,
                               const struct schema_key **out_key);

MUST_CHECK int shape_read(const struct reader *reader, const struct place *place,
                          const struct shape *shape, json_t **out_value);
