/* tree.c - parses a document, and walks and changes its tree. */
#include "tools/helpers/markdown/internal.h"

#include <cmark-gfm-core-extensions.h>
#include <string.h>

cmark_node *markdown_tree_parse(const char *text, size_t size)
{
	static const char *const extensions[] = { "table", "strikethrough", "autolink",
		                                  "tasklist" };
	cmark_parser *parser = cmark_parser_new(MARKDOWN_OPTIONS);
	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
		cmark_parser_attach_syntax_extension(parser,
		                                     cmark_find_syntax_extension(extensions[i]));
	cmark_parser_feed(parser, text, size);
	cmark_node *document = cmark_parser_finish(parser);
	cmark_parser_free(parser);
	return document;
}

void markdown_tree_list(cmark_node *root, struct buffer *nodes)
{
	cmark_iter *walk = cmark_iter_new(root);
	for (cmark_event_type event; (event = cmark_iter_next(walk)) != CMARK_EVENT_DONE;) {
		void *node = cmark_iter_get_node(walk);
		if (event == CMARK_EVENT_ENTER && !buffer_append(nodes, &node, sizeof(node)))
			abort();
	}
	cmark_iter_free(walk);
}

const char *markdown_tree_plain_text(cmark_node *node, struct buffer *out)
{
	AUTO_BUFFER struct buffer nodes = { 0 };
	markdown_tree_list(node, &nodes);
	BUFFER_EACH (cmark_node *, each, &nodes) {
		cmark_node_type type = cmark_node_get_type(*each);
		if (type == CMARK_NODE_TEXT || type == CMARK_NODE_CODE)
			buffer_printf(out, "%s", cmark_node_get_literal(*each));
		else if (type == CMARK_NODE_SOFTBREAK || type == CMARK_NODE_LINEBREAK)
			buffer_printf(out, " ");
	}
	return buffer_text(out);
}

cmark_node *markdown_tree_literal(cmark_node_type type, const char *text, size_t size)
{
	AUTO_FREE char *literal = strndup(text, size);
	if (!literal)
		abort();
	cmark_node *node = cmark_node_new(type);
	cmark_node_set_literal(node, literal);
	return node;
}

cmark_node *markdown_tree_text(const char *text)
{
	return markdown_tree_literal(CMARK_NODE_TEXT, text, strlen(text));
}

void markdown_tree_replace(cmark_node *node, cmark_node *other)
{
	cmark_node_insert_before(node, other);
	for (cmark_node *child; (child = cmark_node_first_child(node));)
		if (!cmark_node_append_child(other, child))
			abort();
	cmark_node_free(node);
}

int markdown_tree_line(cmark_node *node)
{
	int line = 1;
	for (; node; node = cmark_node_parent(node)) {
		const int *given = cmark_node_get_user_data(node);
		line = given ? *given : MAX(line, cmark_node_get_start_line(node));
	}
	return line;
}

static void free_line(cmark_mem *memory, void *line)
{
	free(line);
}

void markdown_tree_set_line(cmark_node *block, int line)
{
	int *given = malloc(sizeof(*given));
	if (!given)
		abort();
	*given = line;
	cmark_node_set_user_data(block, given);
	cmark_node_set_user_data_free_func(block, free_line);
}
