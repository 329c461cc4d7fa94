/* schema.c - reads a document into a struct. schema_shape.c reads the parts that become JSON. */
#include "runner/policy/schema.h"

#include <string.h>

#include "fs/base/units.h"
#include "runner/policy/schema_reader.h"

static int read_scalar(const struct schema_reader *reader, const struct schema_location *location,
                       schema_parser *parse, void *field)
{
	int rc = schema_check_value(reader, location);
	if (rc < 0)
		return rc;
	rc = parse(schema_node_text(location->node), field, reader->err);
	return rc < 0 ? schema_location_wrap_error(reader, location, rc) : 0;
}

/* A list whose items were all commented out has no value. It is empty, not left out. */
static int read_list(const struct schema_reader *reader, const struct schema_location *location,
                     const struct schema_key *key, char ***field)
{
	const yaml_node_t *node = location->node;
	size_t count = 0;
	int rc = schema_count_items(reader, location, &count);
	if (rc < 0)
		return rc;

	*field = calloc(count + 1, sizeof(char *));
	if (!*field)
		return error_oom(reader->err);
	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct schema_location item = schema_location_child(
			reader, location, node->data.sequence.items.start[i], "");
		rc = schema_check_single_value(reader, &item, key->commas)
		             ?: read_scalar(reader, &item, key->parse_item, &(*field)[i]);
	}
	return rc;
}

static int read_section(const struct schema_reader *reader, const struct schema_location *location,
                        const struct schema_key *section);

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the table. */
static int read_named_section(const struct schema_reader *reader,
                              const struct schema_location *parent, const yaml_node_pair_t *pair,
                              const struct schema_key *key)
{
	struct schema_location label = schema_location_child(reader, parent, pair->key, "");
	int rc = schema_check_scalar(reader, &label);
	if (rc < 0)
		return rc;
	const char *name = schema_node_text(label.node);
	if (schema_reader_find_pair(reader, parent->node, name) != pair)
		return schema_location_error(reader, &label, "duplicate key '%.100s'", name);
	rc = key->begin_named(name, reader->target, reader->err);
	if (rc < 0)
		return schema_location_wrap_error(reader, &label, rc);
	struct schema_location value = schema_location_child(reader, parent, pair->value, name);
	return read_section(reader, &value, key);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_named_sections(const struct schema_reader *reader,
                               const struct schema_location *location, const struct schema_key *key)
{
	const yaml_node_t *node = location->node;
	if (schema_node_is_empty(node))
		return 0;
	if (node->type != YAML_MAPPING_NODE)
		return schema_location_error(reader, location,
		                             "expected names, as in 'NAME: {%s: ...}'",
		                             key->keys->name);
	if (node->data.mapping.pairs.top - node->data.mapping.pairs.start > SCHEMA_LIST_MAX)
		return schema_location_error(reader, location, "more names than the limit of %d",
		                             SCHEMA_LIST_MAX);
	for (const yaml_node_pair_t *pair = NULL; (pair = schema_next_pair(node, pair));) {
		int rc = read_named_section(reader, location, pair, key);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_pair(const struct schema_reader *reader, const struct schema_location *section,
                     const yaml_node_pair_t *pair, const struct schema_key *keys)
{
	const struct schema_key *key = NULL;
	int rc = schema_reader_find_key(reader, section, pair, keys, &key);
	if (rc < 0 || key->unsupported)
		return rc;
	struct schema_location value =
		schema_location_child(reader, section, pair->value, key->name);
	void *field = reader->target + key->offset;
	if (key->keys)
		return key->begin_named ? 0 : read_section(reader, &value, key);
	if (key->parse_item)
		return read_list(reader, &value, key, field);
	if (key->shape)
		return shape_read(reader, &value, key->shape, field);
	return read_scalar(reader, &value, key->parse, field);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_section(const struct schema_reader *reader, const struct schema_location *location,
                        const struct schema_key *section)
{
	int rc = schema_check_section(reader, location, section->keys->name);
	if (rc < 0)
		return rc;
	for (const yaml_node_pair_t *pair = NULL;
	     (pair = schema_next_pair(location->node, pair));) {
		rc = read_pair(reader, location, pair, section->keys);
		if (rc < 0)
			return rc;
	}

	for (const struct schema_key *key = section->keys; key->name; key++) {
		const yaml_node_pair_t *pair =
			schema_reader_find_pair(reader, location->node, key->name);
		if (!pair && key->required)
			return schema_location_error(reader, location, "the key '%s' is required",
			                             key->name);
		if (!pair || !key->begin_named)
			continue;
		struct schema_location value =
			schema_location_child(reader, location, pair->value, key->name);
		rc = read_named_sections(reader, &value, key);
		if (rc < 0)
			return rc;
	}
	if (!section->finish)
		return 0;
	rc = section->finish(reader->target, reader->err);
	return rc < 0 ? schema_location_wrap_error(reader, location, rc) : 0;
}

int schema_read(const char *name, const char *text, size_t size, const struct schema_key *keys,
                void *target, struct error *err)
{
	static const yaml_node_t nothing = {
		.type = YAML_SCALAR_NODE,
		.data.scalar = { .value = (yaml_char_t *)"", .style = YAML_PLAIN_SCALAR_STYLE },
	};
	if (size > SCHEMA_BYTES_MAX)
		return error_msg(err, EFBIG, "%s: larger than the limit of %s", name,
		                 size_format(SCHEMA_BYTES_MAX).text);
	CLEANUP(yaml_document_delete) yaml_document_t document = { 0 };
	int rc = document_load(name, text, size, &document, err);
	if (rc < 0)
		return rc;

	struct schema_reader reader = { name, &document, target, err };
	struct schema_location root = { .node = yaml_document_get_root_node(&document)
		                                        ?: &nothing };
	return read_section(&reader, &root, &(struct schema_key){ .keys = keys });
}
