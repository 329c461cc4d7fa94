#include "runner/policy/schema.h"

#include <string.h>

#include "fs/base/units.h"
#include "runner/policy/schema_reader.h"

static int read_scalar(const struct schema_reader *reader, const struct schema_location *place,
                       schema_parser *parse, void *field)
{
	int rc = schema_check_scalar(reader, place);
	if (rc < 0)
		return rc;
	if (document_is_null(place->node))
		return schema_location_error(reader, place, "the value is missing");
	rc = parse(schema_node_text(place->node), field, reader->err);
	return rc < 0 ? schema_location_wrap_error(reader, place, rc) : 0;
}

/* A list whose items were all commented out has no value. It is empty, not left out. */
static int read_list(const struct schema_reader *reader, const struct schema_location *place,
                     const struct schema_key *key, char ***field)
{
	const yaml_node_t *node = place->node;
	size_t count = 0;
	if (node->type == YAML_SEQUENCE_NODE)
		count = (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
	else if (!document_is_null(node))
		return schema_location_error(reader, place, "expected a list, such as [a, b]");
	if (count > SCHEMA_LIST_MAX)
		return schema_location_error(reader, place, "more items than the limit of %d",
		                             SCHEMA_LIST_MAX);

	*field = calloc(count + 1, sizeof(char *));
	if (!*field)
		return error_oom(reader->err);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct schema_location item = schema_location_child(
			reader, place, node->data.sequence.items.start[i], "");
		rc = schema_check_single_value(reader, &item, key->commas)
		             ?: read_scalar(reader, &item, key->parse_item, &(*field)[i]);
	}
	return rc;
}

static int read_section(const struct schema_reader *reader, const struct schema_location *place,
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
                               const struct schema_location *place, const struct schema_key *key)
{
	const yaml_node_t *node = place->node;
	if (schema_node_is_empty(node))
		return 0;
	if (node->type != YAML_MAPPING_NODE)
		return schema_location_error(
			reader, place, "expected names, as in 'NAME: {%s: ...}'", key->keys->name);
	if (node->data.mapping.pairs.top - node->data.mapping.pairs.start > SCHEMA_LIST_MAX)
		return schema_location_error(reader, place, "more names than the limit of %d",
		                             SCHEMA_LIST_MAX);
	int rc = 0;
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     rc == 0 && pair < node->data.mapping.pairs.top; pair++)
		rc = read_named_section(reader, place, pair, key);
	return rc;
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
static int read_section(const struct schema_reader *reader, const struct schema_location *place,
                        const struct schema_key *section)
{
	const yaml_node_t *node = place->node;
	int rc = 0;
	if (node->type == YAML_MAPPING_NODE) {
		for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
		     rc == 0 && pair < node->data.mapping.pairs.top; pair++)
			rc = read_pair(reader, place, pair, section->keys);
	} else if (!document_is_null(node)) {
		rc = schema_location_error(reader, place,
		                           "expected 'key: value' lines, such as '%s: ...'",
		                           section->keys->name);
	}

	for (const struct schema_key *key = section->keys; rc == 0 && key->name; key++) {
		const yaml_node_pair_t *pair = schema_reader_find_pair(reader, node, key->name);
		if (!pair && key->required) {
			rc = schema_location_error(reader, place, "the key '%s' is required",
			                           key->name);
		} else if (pair && key->begin_named) {
			struct schema_location value =
				schema_location_child(reader, place, pair->value, key->name);
			rc = read_named_sections(reader, &value, key);
		}
	}
	if (rc < 0 || !section->finish)
		return rc;
	rc = section->finish(reader->target, reader->err);
	return rc < 0 ? schema_location_wrap_error(reader, place, rc) : 0;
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
