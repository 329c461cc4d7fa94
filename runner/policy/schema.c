#include "runner/policy/schema.h"

#include <string.h>

#include "fs/base/units.h"
#include "runner/policy/schema_reader.h"

static int read_scalar(const struct reader *reader, const struct place *place, schema_parser *parse,
                       void *field)
{
	int rc = place_check_scalar(reader, place);
	if (rc < 0)
		return rc;
	if (document_is_null(place->node))
		return place_refuse(reader, place, "the value is missing");
	rc = parse(node_text(place->node), field, reader->err);
	return rc < 0 ? place_locate(reader, place, rc) : 0;
}

/* A list whose items were all commented out has no value. It is empty, not left out. */
static int read_list(const struct reader *reader, const struct place *place,
                     const struct schema_key *key, char ***field)
{
	const yaml_node_t *node = place->node;
	size_t count = 0;
	if (node->type == YAML_SEQUENCE_NODE)
		count = (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
	else if (!document_is_null(node))
		return place_refuse(reader, place, "expected a list, such as [a, b]");
	if (count > SCHEMA_LIST_MAX)
		return place_refuse(reader, place, "more items than the limit of %d",
		                    SCHEMA_LIST_MAX);

	*field = calloc(count + 1, sizeof(char *));
	if (!*field)
		return error_oom(reader->err);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < count; i++) {
		struct place item = place_of(reader, place, node->data.sequence.items.start[i], "");
		rc = place_check_one_value(reader, &item, key->commas)
		             ?: read_scalar(reader, &item, key->parse_item, &(*field)[i]);
	}
	return rc;
}

static int read_section(const struct reader *reader, const struct place *place,
                        const struct schema_key *section);

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the table. */
static int read_named_section(const struct reader *reader, const struct place *parent,
                              const yaml_node_pair_t *pair, const struct schema_key *key)
{
	struct place label = place_of(reader, parent, pair->key, "");
	int rc = place_check_scalar(reader, &label);
	if (rc < 0)
		return rc;
	const char *name = node_text(label.node);
	if (reader_find_pair(reader, parent->node, name) != pair)
		return place_refuse(reader, &label, "duplicate key '%.100s'", name);
	rc = key->begin_named(name, reader->target, reader->err);
	if (rc < 0)
		return place_locate(reader, &label, rc);
	struct place value = place_of(reader, parent, pair->value, name);
	return read_section(reader, &value, key);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_named_sections(const struct reader *reader, const struct place *place,
                               const struct schema_key *key)
{
	const yaml_node_t *node = place->node;
	if (node_is_empty(node))
		return 0;
	if (node->type != YAML_MAPPING_NODE)
		return place_refuse(reader, place, "expected names, as in 'NAME: {%s: ...}'",
		                    key->keys->name);
	if (node->data.mapping.pairs.top - node->data.mapping.pairs.start > SCHEMA_LIST_MAX)
		return place_refuse(reader, place, "more names than the limit of %d",
		                    SCHEMA_LIST_MAX);
	int rc = 0;
	for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
	     rc == 0 && pair < node->data.mapping.pairs.top; pair++)
		rc = read_named_section(reader, place, pair, key);
	return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int read_pair(const struct reader *reader, const struct place *section,
                     const yaml_node_pair_t *pair, const struct schema_key *keys)
{
	const struct schema_key *key = NULL;
	int rc = reader_find_key(reader, section, pair, keys, &key);
	if (rc < 0 || key->unsupported)
		return rc;
	struct place value = place_of(reader, section, pair->value, key->name);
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
static int read_section(const struct reader *reader, const struct place *place,
                        const struct schema_key *section)
{
	const yaml_node_t *node = place->node;
	int rc = 0;
	if (node->type == YAML_MAPPING_NODE) {
		for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
		     rc == 0 && pair < node->data.mapping.pairs.top; pair++)
			rc = read_pair(reader, place, pair, section->keys);
	} else if (!document_is_null(node)) {
		rc = place_refuse(reader, place, "expected 'key: value' lines, such as '%s: ...'",
		                  section->keys->name);
	}

	for (const struct schema_key *key = section->keys; rc == 0 && key->name; key++) {
		const yaml_node_pair_t *pair = reader_find_pair(reader, node, key->name);
		if (!pair && key->required) {
			rc = place_refuse(reader, place, "the key '%s' is required", key->name);
		} else if (pair && key->begin_named) {
			struct place value = place_of(reader, place, pair->value, key->name);
			rc = read_named_sections(reader, &value, key);
		}
	}
	if (rc < 0 || !section->finish)
		return rc;
	rc = section->finish(reader->target, reader->err);
	return rc < 0 ? place_locate(reader, place, rc) : 0;
}

int schema_read(const char *name, const char *text, size_t size, const struct schema_key *keys,
                void *target, struct error *err)
{
	static const yaml_node_t nothing = {
		.type = YAML_SCALAR_NODE,
		.data.scalar = { .value = (yaml_char_t *)"", .style = YAML_PLAIN_SCALAR_STYLE },
	};
	if (size > SCHEMA_BYTES_MAX)
		return error_say(err, EFBIG, "%s: larger than the limit of %s", name,
		                 size_format(SCHEMA_BYTES_MAX).text);
	CLEANUP(yaml_document_delete) yaml_document_t document = { 0 };
	int rc = document_load(name, text, size, &document, err);
	if (rc < 0)
		return rc;

	struct reader reader = { name, &document, target, err };
	struct place root = { .node = yaml_document_get_root_node(&document) ?: &nothing };
	return read_section(&reader, &root, &(struct schema_key){ .keys = keys });
}
