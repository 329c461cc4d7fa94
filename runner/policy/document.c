#include "runner/policy/document.h"

#include <string.h>

/* A no-break space comes with text pasted from a web page, and YAML takes it for a letter. */
#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_SPACE_ADVICE "a no-break space (U+00A0) is here: type a plain space"

struct token_counts {
	size_t depth, nodes;
};

static int count_token(struct token_counts *counts, const yaml_token_t *token, struct error *err)
{
	switch (token->type) {
	case YAML_BLOCK_SEQUENCE_START_TOKEN:
	case YAML_BLOCK_MAPPING_START_TOKEN:
	case YAML_FLOW_SEQUENCE_START_TOKEN:
	case YAML_FLOW_MAPPING_START_TOKEN:
		counts->depth++;
		counts->nodes++;
		break;
	case YAML_BLOCK_END_TOKEN:
	case YAML_FLOW_SEQUENCE_END_TOKEN:
	case YAML_FLOW_MAPPING_END_TOKEN:
		counts->depth -= counts->depth > 0;
		break;
	case YAML_SCALAR_TOKEN:
		if (token->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
		    strstr((const char *)token->data.scalar.value, NO_BREAK_SPACE))
			return error_msg(err, EINVAL, NO_BREAK_SPACE_ADVICE);
		counts->nodes++;
		break;
	case YAML_ALIAS_TOKEN:
	case YAML_ANCHOR_TOKEN:
		counts->nodes++;
		break;
	case YAML_TAG_DIRECTIVE_TOKEN:
	case YAML_TAG_TOKEN:
		/* Ignoring a tag, such as !include, would give the file another meaning. */
		return error_msg(err, EINVAL, "YAML tags are not supported");
	default:
		break;
	}
	if (counts->depth > DOCUMENT_DEPTH_MAX)
		return error_msg(err, EINVAL, "nested deeper than the limit of %d levels",
		                 DOCUMENT_DEPTH_MAX);
	if (counts->nodes > DOCUMENT_NODES_MAX)
		return error_msg(err, EINVAL, "more keys and values than the limit of %d",
		                 DOCUMENT_NODES_MAX);
	return 0;
}

/* Scans the text before libyaml's loader does, which has no limits of its own. Bad syntax is left
 * for the loader to report. */
static int check_limits(const char *name, const char *text, size_t size, struct error *err)
{
	CLEANUP(yaml_parser_delete) yaml_parser_t scanner = { 0 };
	if (!yaml_parser_initialize(&scanner))
		return error_oom(err);
	yaml_parser_set_input_string(&scanner, (const unsigned char *)text, size);

	for (struct token_counts counts = { 0 };;) {
		CLEANUP(yaml_token_delete) yaml_token_t token = { 0 };
		if (!yaml_parser_scan(&scanner, &token))
			return scanner.error == YAML_MEMORY_ERROR ? error_oom(err) : 0;
		if (token.type == YAML_STREAM_END_TOKEN)
			return 0;
		int rc = count_token(&counts, &token, err);
		if (rc < 0)
			return document_wrap_error(err, rc, name, token.start_mark);
	}
}

static yaml_mark_t mark_at(const char *text, size_t offset)
{
	yaml_mark_t mark = { 0 };
	for (size_t i = 0; i < offset; i++) {
		mark.line += text[i] == '\n';
		mark.column = text[i] == '\n' ? 0 : mark.column + 1;
	}
	return mark;
}

static int describe_parser_error(const yaml_parser_t *parser, const char *name, const char *text,
                                 size_t size, struct error *err)
{
	if (parser->error == YAML_MEMORY_ERROR)
		return error_oom(err);
	if (parser->error == YAML_READER_ERROR) {
		yaml_mark_t mark = mark_at(text, MIN(parser->problem_offset, size));
		return document_error(err, name, mark, "not UTF-8 text: %s", parser->problem);
	}
	/* libyaml says only that "a character cannot start any token". */
	int next = parser->error == YAML_SCANNER_ERROR && parser->unread > 0
	                   ? *parser->buffer.pointer
	                   : 0;
	if (next == '\t')
		return document_error(err, name, parser->problem_mark,
		                      "YAML allows no tab here: indent with spaces");
	if (next == '`' || next == '@')
		return document_error(err, name, parser->problem_mark,
		                      "YAML allows no '%c' here: remove it, or quote the value",
		                      next);
	const char *space = memmem(text, size, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE));
	yaml_mark_t space_mark = mark_at(text, space ? (size_t)(space - text) : 0);
	if (space && parser->context && space_mark.line == parser->context_mark.line)
		return document_error(err, name, space_mark, NO_BREAK_SPACE_ADVICE);
	if (parser->context)
		return document_error(err, name, parser->problem_mark, "%s (%s at line %zu)",
		                      parser->problem, parser->context,
		                      parser->context_mark.line + 1);
	return document_error(err, name, parser->problem_mark, "%s", parser->problem);
}

static int expect_end(yaml_parser_t *parser, const char *name, const char *text, size_t size,
                      struct error *err)
{
	for (;;) {
		CLEANUP(yaml_document_delete) yaml_document_t next = { 0 };
		if (!yaml_parser_load(parser, &next))
			return describe_parser_error(parser, name, text, size, err);
		const yaml_node_t *root = yaml_document_get_root_node(&next);
		if (!root)
			return 0;
		if (!document_is_null(root))
			return document_error(err, name, next.start_mark,
			                      "a second YAML document starts here: keep only one");
	}
}

int document_load(const char *name, const char *text, size_t size, yaml_document_t *out_document,
                  struct error *err)
{
	int rc = check_limits(name, text, size, err);
	if (rc < 0)
		return rc;

	CLEANUP(yaml_parser_delete) yaml_parser_t parser = { 0 };
	if (!yaml_parser_initialize(&parser))
		return error_oom(err);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
	yaml_document_t document;
	if (!yaml_parser_load(&parser, &document))
		return describe_parser_error(&parser, name, text, size, err);
	rc = expect_end(&parser, name, text, size, err);
	if (rc < 0)
		yaml_document_delete(&document);
	else
		*out_document = document;
	return rc;
}

bool document_is_null(const yaml_node_t *node)
{
	if (node->type != YAML_SCALAR_NODE || node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
		return false;
	const char *text = (const char *)node->data.scalar.value;
	return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}
