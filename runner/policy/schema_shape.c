/* Reads a part of a document into JSON, as a `struct shape` directs. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/policy/schema_reader.h"

struct walk {
	const struct schema_reader *reader;
	size_t values; /* so far, with those that aliases repeat */
};

static int read_value(struct walk *walk, const struct schema_location *place,
                      const struct shape *shape, json_t **out_value);

static int read_scalar(const struct schema_reader *reader, const struct schema_location *place,
                       shape_parser *parse, json_t **out_value)
{
	int rc = schema_check_scalar(reader, place);
	if (rc < 0)
		return rc;
	if (document_is_null(place->node))
		return schema_location_error(reader, place, "the value is missing");
	rc = parse(schema_node_text(place->node), out_value, reader->err);
	if (rc < 0)
		return schema_location_wrap_error(reader, place, rc);
	return *out_value ? 0 : error_oom(reader->err);
}

struct item {
	char *spelling;
	json_t *value;
};

static void free_items(struct buffer *items)
{
	BUFFER_EACH (struct item, item, items) {
		free(item->spelling);
		json_decref(item->value);
	}
	buffer_free(items);
}

static int compare_items(const void *a, const void *b)
{
	return strverscmp(((const struct item *)a)->spelling, ((const struct item *)b)->spelling);
}

int shape_sort(json_t *list, struct error *err)
{
	size_t count = json_array_size(list);
	CLEANUP(free_items) struct buffer items = { 0 };
	if (count < 2)
		return 0;
	if (!buffer_reserve(&items, count * sizeof(struct item)))
		return error_oom(err);
	for (size_t i = 0; i < count; i++) {
		json_t *value = json_incref(json_array_get(list, i));
		struct item item = { json_dumps(value, JSON_SORT_KEYS | JSON_ENCODE_ANY), value };
		buffer_append(&items, &item, sizeof(item));
		if (!item.spelling)
			return error_oom(err);
	}
	struct item *sorted = BUFFER_ITEMS(&items, struct item);
	qsort(sorted, count, sizeof(*sorted), compare_items);
	json_array_clear(list);
	for (size_t i = 0; i < count; i++)
		if ((i == 0 || compare_items(&sorted[i - 1], &sorted[i]) != 0) &&
		    json_array_append(list, sorted[i].value) < 0)
			return error_oom(err);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the shape. */
static int read_list(struct walk *walk, const struct schema_location *place,
                     const struct shape *shape, json_t *list)
{
	const struct schema_reader *reader = walk->reader;
	const yaml_node_t *node = place->node;
	if (schema_node_is_empty(node))
		return 0;
	if (node->type != YAML_SEQUENCE_NODE)
		return schema_location_error(reader, place, "expected a list, such as [a, b]");
	size_t count = (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
	if (count > SCHEMA_LIST_MAX)
		return schema_location_error(reader, place, "more items than the limit of %d",
		                             SCHEMA_LIST_MAX);

	for (size_t i = 0; i < count; i++) {
		struct schema_location inner = schema_location_child(
			reader, place, node->data.sequence.items.start[i], "");
		json_t *value = NULL;
		int rc = read_value(walk, &inner, shape, &value);
		if (rc < 0)
			return rc;
		if (json_array_append_new(list, value) < 0)
			return error_oom(reader->err);
	}
	return shape_sort(list, reader->err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_member(struct walk *walk, const struct schema_location *place,
                       const struct shape *shape, json_t *object, const char *name)
{
	json_t *value = NULL;
	int rc = read_value(walk, place, shape, &value);
	if (rc == 0 && json_object_set_new(object, name, value) < 0)
		return error_oom(walk->reader->err);
	return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_pair(struct walk *walk, const struct schema_location *section,
                     const yaml_node_pair_t *pair, const struct shape *shape, json_t *object)
{
	const struct schema_reader *reader = walk->reader;
	if (shape->keys) {
		const struct schema_key *key = NULL;
		int rc = schema_reader_find_key(reader, section, pair, shape->keys, &key);
		if (rc < 0 || key->unsupported)
			return rc;
		struct schema_location value =
			schema_location_child(reader, section, pair->value, key->name);
		return read_member(walk, &value, key->shape, object, key->name);
	}
	struct schema_location label = schema_location_child(reader, section, pair->key, "");
	AUTO_JSON json_t *parsed = NULL;
	int rc = read_scalar(reader, &label, shape->parse_name, &parsed);
	if (rc < 0)
		return rc;
	const char *name = json_string_value(parsed);
	if (json_object_get(object, name))
		return schema_location_error(reader, &label, "duplicate key '%.100s'", name);
	if (json_object_size(object) == SCHEMA_LIST_MAX)
		return schema_location_error(reader, &label, "more names than the limit of %d",
		                             SCHEMA_LIST_MAX);
	struct schema_location value = schema_location_child(reader, section, pair->value, name);
	return read_member(walk, &value, shape->named, object, name);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_section(struct walk *walk, const struct schema_location *place,
                        const struct shape *shape, json_t *object)
{
	const struct schema_reader *reader = walk->reader;
	const yaml_node_t *node = place->node;
	int rc = 0;
	if (node->type == YAML_MAPPING_NODE) {
		for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
		     rc == 0 && pair < node->data.mapping.pairs.top; pair++)
			rc = read_pair(walk, place, pair, shape, object);
	} else if (!schema_node_is_empty(node)) {
		rc = schema_location_error(reader, place,
		                           "expected 'key: value' lines, such as '%s: ...'",
		                           shape->keys ? shape->keys->name : "NAME");
	}
	for (const struct schema_key *key = shape->keys; rc == 0 && key && key->name; key++)
		if (key->required && !json_object_get(object, key->name))
			rc = schema_location_error(reader, place, "the key '%s' is required",
			                           key->name);
	if (rc < 0 || !shape->finish)
		return rc;
	rc = shape->finish(object, reader->err);
	return rc < 0 ? schema_location_wrap_error(reader, place, rc) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_value(struct walk *walk, const struct schema_location *place,
                      const struct shape *shape, json_t **out_value)
{
	if (++walk->values > DOCUMENT_NODES_MAX)
		return schema_location_error(walk->reader, place,
		                             "aliases make more values than the limit of %d",
		                             DOCUMENT_NODES_MAX);
	if (shape->parse && !(shape->keys && place->node->type == YAML_MAPPING_NODE))
		return schema_check_single_value(walk->reader, place, shape->commas)
		               ?: read_scalar(walk->reader, place, shape->parse, out_value);
	AUTO_JSON json_t *value = shape->item ? json_array() : json_object();
	if (!value)
		return error_oom(walk->reader->err);
	int rc = shape->item ? read_list(walk, place, shape->item, value)
	                     : read_section(walk, place, shape, value);
	if (rc == 0)
		*out_value = TAKE(value);
	return rc;
}

int shape_read(const struct schema_reader *reader, const struct schema_location *place,
               const struct shape *shape, json_t **out_value)
{
	return read_value(&(struct walk){ reader }, place, shape, out_value);
}
