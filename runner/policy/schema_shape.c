/* schema_shape.c - reads a part of a document into JSON, as a `struct shape` directs. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/policy/schema_reader.h"

struct shape_walk {
	const struct schema_reader *reader;
	size_t values; /* read so far, including those that aliases repeat */
};

static int read_value(struct shape_walk *walk, const struct schema_location *location,
                      const struct shape *shape, json_t **out_value);

static int read_scalar(const struct schema_reader *reader, const struct schema_location *location,
                       shape_parser *parse, json_t **out_value)
{
	int rc = schema_check_value(reader, location);
	if (rc < 0)
		return rc;
	rc = parse(schema_node_text(location->node), out_value, reader->err);
	if (rc < 0)
		return schema_location_wrap_error(reader, location, rc);
	return *out_value ? 0 : error_oom(reader->err);
}

struct sort_item {
	char *json_text;
	json_t *value;
};

static void free_items(struct buffer *items)
{
	BUFFER_EACH (struct sort_item, item, items) {
		free(item->json_text);
		json_decref(item->value);
	}
	buffer_free(items);
}

static int compare_items(const void *a, const void *b)
{
	return strverscmp(((const struct sort_item *)a)->json_text,
	                  ((const struct sort_item *)b)->json_text);
}

int shape_sort(json_t *list, struct error *err)
{
	size_t count = json_array_size(list);
	CLEANUP(free_items) struct buffer items = { 0 };
	if (count < 2)
		return 0;
	if (!buffer_reserve(&items, count * sizeof(struct sort_item)))
		return error_oom(err);
	for (size_t i = 0; i < count; i++) {
		json_t *value = json_incref(json_array_get(list, i));
		struct sort_item item = { json_dumps(value, JSON_SORT_KEYS | JSON_ENCODE_ANY),
			                  value };
		buffer_append(&items, &item, sizeof(item));
		if (!item.json_text)
			return error_oom(err);
	}
	struct sort_item *sorted = BUFFER_ITEMS(&items, struct sort_item);
	qsort(sorted, count, sizeof(*sorted), compare_items);
	json_array_clear(list);
	for (size_t i = 0; i < count; i++)
		if ((i == 0 || compare_items(&sorted[i - 1], &sorted[i]) != 0) &&
		    json_array_append(list, sorted[i].value) < 0)
			return error_oom(err);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the shape. */
static int read_list(struct shape_walk *walk, const struct schema_location *location,
                     const struct shape *shape, json_t *list)
{
	const struct schema_reader *reader = walk->reader;
	const yaml_node_t *node = location->node;
	if (schema_node_is_empty(node))
		return 0;
	size_t count = 0;
	int rc = schema_count_items(reader, location, &count);
	if (rc < 0)
		return rc;

	for (size_t i = 0; i < count; i++) {
		struct schema_location inner = schema_location_child(
			reader, location, node->data.sequence.items.start[i], "");
		json_t *value = NULL;
		rc = read_value(walk, &inner, shape, &value);
		if (rc < 0)
			return rc;
		if (json_array_append_new(list, value) < 0)
			return error_oom(reader->err);
	}
	return shape_sort(list, reader->err);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_member(struct shape_walk *walk, const struct schema_location *location,
                       const struct shape *shape, json_t *object, const char *name)
{
	json_t *value = NULL;
	int rc = read_value(walk, location, shape, &value);
	if (rc == 0 && json_object_set_new(object, name, value) < 0)
		return error_oom(walk->reader->err);
	return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_pair(struct shape_walk *walk, const struct schema_location *section,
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
static int read_section(struct shape_walk *walk, const struct schema_location *location,
                        const struct shape *shape, json_t *object)
{
	const struct schema_reader *reader = walk->reader;
	const char *example = shape->keys ? shape->keys->name : "NAME";
	int rc = schema_node_is_empty(location->node)
	                 ? 0
	                 : schema_check_section(reader, location, example);
	if (rc < 0)
		return rc;
	for (const yaml_node_pair_t *pair = NULL;
	     (pair = schema_next_pair(location->node, pair));) {
		rc = read_pair(walk, location, pair, shape, object);
		if (rc < 0)
			return rc;
	}
	for (const struct schema_key *key = shape->keys; key && key->name; key++)
		if (key->required && !json_object_get(object, key->name))
			return schema_location_error(reader, location, "the key '%s' is required",
			                             key->name);
	if (!shape->finish)
		return 0;
	rc = shape->finish(object, reader->err);
	return rc < 0 ? schema_location_wrap_error(reader, location, rc) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_value(struct shape_walk *walk, const struct schema_location *location,
                      const struct shape *shape, json_t **out_value)
{
	if (++walk->values > DOCUMENT_NODES_MAX)
		return schema_location_error(walk->reader, location,
		                             "aliases make more values than the limit of %d",
		                             DOCUMENT_NODES_MAX);
	if (shape->parse && !(shape->keys && location->node->type == YAML_MAPPING_NODE))
		return schema_check_single_value(walk->reader, location, shape->commas)
		               ?: read_scalar(walk->reader, location, shape->parse, out_value);
	AUTO_JSON json_t *value = shape->item ? json_array() : json_object();
	if (!value)
		return error_oom(walk->reader->err);
	int rc = shape->item ? read_list(walk, location, shape->item, value)
	                     : read_section(walk, location, shape, value);
	if (rc == 0)
		*out_value = TAKE(value);
	return rc;
}

int shape_read(const struct schema_reader *reader, const struct schema_location *location,
               const struct shape *shape, json_t **out_value)
{
	return read_value(&(struct shape_walk){ reader }, location, shape, out_value);
}
