#include "runner/policy/schema_reader.h"

#include <string.h>

#include "fs/base/buffer.h"

struct schema_location schema_location_child(const struct schema_reader *reader,
                                             const struct schema_location *parent, int index,
                                             const char *key)
{
	struct schema_location location = { .node = yaml_document_get_node(reader->document,
		                                                           index) };
	(void)snprintf(location.keys, sizeof(location.keys), "%.90s%s%.32s", parent->keys,
	               *parent->keys && *key ? "." : "", key);
	return location;
}

const char *schema_node_text(const yaml_node_t *scalar)
{
	return (const char *)scalar->data.scalar.value;
}

bool schema_node_is_empty(const yaml_node_t *node)
{
	if (node->type == YAML_MAPPING_NODE)
		return node->data.mapping.pairs.start == node->data.mapping.pairs.top;
	if (node->type == YAML_SEQUENCE_NODE)
		return node->data.sequence.items.start == node->data.sequence.items.top;
	return document_is_null(node);
}

const yaml_node_pair_t *schema_next_pair(const yaml_node_t *section, const yaml_node_pair_t *after)
{
	if (section->type != YAML_MAPPING_NODE)
		return NULL;
	const yaml_node_pair_t *pair = after ? after + 1 : section->data.mapping.pairs.start;
	return pair < section->data.mapping.pairs.top ? pair : NULL;
}

int schema_check_scalar(const struct schema_reader *reader, const struct schema_location *location)
{
	const yaml_node_t *node = location->node;
	if (node->type != YAML_SCALAR_NODE)
		return schema_location_error(reader, location, "expected a single value, not %s",
		                             node->type == YAML_SEQUENCE_NODE ? "a list" : "keys");
	if (node->data.scalar.length > SCHEMA_VALUE_MAX)
		return schema_location_error(reader, location, "longer than the limit of %d bytes",
		                             SCHEMA_VALUE_MAX);
	if (strlen(schema_node_text(node)) != node->data.scalar.length)
		return schema_location_error(reader, location, "a NUL byte is not allowed");
	return 0;
}

int schema_check_value(const struct schema_reader *reader, const struct schema_location *location)
{
	int rc = schema_check_scalar(reader, location);
	if (rc == 0 && document_is_null(location->node))
		return schema_location_error(reader, location, "the value is missing");
	return rc;
}

int schema_count_items(const struct schema_reader *reader, const struct schema_location *location,
                       size_t *out_count)
{
	const yaml_node_t *node = location->node;
	size_t count = 0;
	if (node->type == YAML_SEQUENCE_NODE)
		count = (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
	else if (!document_is_null(node))
		return schema_location_error(reader, location, "expected a list, such as [a, b]");
	if (count > SCHEMA_LIST_MAX)
		return schema_location_error(reader, location, "more items than the limit of %d",
		                             SCHEMA_LIST_MAX);
	*out_count = count;
	return 0;
}

int schema_check_section(const struct schema_reader *reader, const struct schema_location *location,
                         const char *example_key)
{
	if (location->node->type == YAML_MAPPING_NODE || document_is_null(location->node))
		return 0;
	return schema_location_error(reader, location,
	                             "expected 'key: value' lines, such as '%s: ...'", example_key);
}

static bool has_stray_comma(const char *text, enum schema_commas commas)
{
	if (commas != COMMAS_IN_BRACES)
		return commas == COMMAS_NONE && strchr(text, ',');
	for (int depth = 0; *text; text++) {
		depth += (*text == '{') - (*text == '}');
		if (*text == ',' && depth <= 0)
			return true;
	}
	return false;
}

int schema_check_single_value(const struct schema_reader *reader,
                              const struct schema_location *location, enum schema_commas commas)
{
	const yaml_node_t *node = location->node;
	if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
		return 0;
	if (node->start_mark.line != node->end_mark.line)
		return schema_location_error(
			reader, location,
			"'%.200s' is one value over several lines: start each item with "
			"'- ' at the same indent, or quote the value",
			schema_node_text(node));
	if (has_stray_comma(schema_node_text(node), commas))
		return schema_location_error(
			reader, location,
			"'%.200s' is one value with a comma in it: give each value an item "
			"of its own, or quote it if the comma belongs to it",
			schema_node_text(node));
	return 0;
}

static int refuse_unknown(const struct schema_reader *reader,
                          const struct schema_location *location, const struct schema_key *keys)
{
	const char *name = schema_node_text(location->node);
	AUTO_BUFFER struct buffer known = { 0 };
	for (const struct schema_key *key = keys; key->name; key++) {
		if (strcasecmp(key->name, name) == 0)
			return schema_location_error(
				reader, location, "unknown key '%s': write it in lower case, '%s'",
				name, key->name);
		if (!key->unsupported)
			buffer_printf(&known, "%s%s", known.size ? ", " : "", key->name);
	}
	return schema_location_error(reader, location, "unknown key '%.100s' (known here: %s)",
	                             name, buffer_text(&known));
}

const yaml_node_pair_t *schema_reader_find_pair(const struct schema_reader *reader,
                                                const yaml_node_t *section, const char *name)
{
	for (const yaml_node_pair_t *pair = NULL; (pair = schema_next_pair(section, pair));) {
		const yaml_node_t *key = yaml_document_get_node(reader->document, pair->key);
		if (key->type == YAML_SCALAR_NODE && strcmp(schema_node_text(key), name) == 0)
			return pair;
	}
	return NULL;
}

int schema_reader_find_key(const struct schema_reader *reader,
                           const struct schema_location *section, const yaml_node_pair_t *pair,
                           const struct schema_key *keys, const struct schema_key **out_key)
{
	struct schema_location label = schema_location_child(reader, section, pair->key, "");
	int rc = schema_check_scalar(reader, &label);
	if (rc < 0)
		return rc;
	const struct schema_key *key = keys;
	while (key->name && strcmp(key->name, schema_node_text(label.node)) != 0)
		key++;
	if (!key->name)
		return refuse_unknown(reader, &label, keys);
	if (schema_reader_find_pair(reader, section->node, key->name) != pair)
		return schema_location_error(reader, &label, "duplicate key '%s'", key->name);
	struct schema_location value =
		schema_location_child(reader, section, pair->value, key->name);
	if (key->unsupported && !schema_node_is_empty(value.node)) {
		value.node = label.node;
		return schema_location_wrap_error(
			reader, &value, error_msg(reader->err, ENOTSUP, "%s", key->unsupported));
	}
	*out_key = key;
	return 0;
}
