/* tags.c - raw HTML in a report. None of it is passed on: a tag that is kept is written anew from
 * its name.
 *
 * cmark finds where each tag starts and ends, so nothing here parses more than one tag.
 */
#include <string.h>

#include "fs/base/text.h"
#include "tools/helpers/markdown/internal.h"

#define BLANKS " \t\r\n"

/* These tags only arrange or style their text, which is kept. */
static const char inline_tags[] =
	" b center code del details div em figure font i ins kbd mark ol s "
	"small span strong table tbody tfoot thead u ul ";
static const char line_tags[] = " figcaption h1 h2 h3 h4 h5 h6 li p summary tr ";
static const char cell_tags[] = " td th ";

/* The text of these tags is no prose, and is shown as code. */
static const char code_tags[] = " pre script style textarea ";

struct html_tag {
	char name[16]; /* in lower case, between spaces; empty if too long or missing */
	bool closes;
	const char *attributes;
};

static struct html_tag read_tag(const char *html)
{
	html += strspn(html, BLANKS);
	struct html_tag tag = { .closes = html[0] == '<' && html[1] == '/' };
	const char *name = html + (*html == '<') + tag.closes;
	size_t size = strcspn(name, BLANKS "/>");
	tag.attributes = name + size;
	if (size > 0 && size <= sizeof(tag.name) - sizeof("  "))
		(void)snprintf(tag.name, sizeof(tag.name), " %.*s ", (int)size, name);
	for (char *c = tag.name; *c; c++)
		if (*c >= 'A' && *c <= 'Z')
			*c += 'a' - 'A';
	return tag;
}

static bool is_among(const struct html_tag *tag, const char *names)
{
	return tag->name[0] && strstr(names, tag->name);
}

static const char *read_attribute(const struct html_tag *tag, const char *name, struct buffer *out)
{
	for (const char *at = tag->attributes; *(at += strspn(at, BLANKS "/>"));) {
		size_t size = strcspn(at, BLANKS "=/>");
		bool wanted = size == strlen(name) && strncasecmp(at, name, size) == 0;
		at += size + strspn(at + size, BLANKS);
		if (*at != '=')
			continue;
		at += 1 + strspn(at + 1, BLANKS);
		char quote[2] = { 0 };
		if (*at == '"' || *at == '\'')
			*quote = *at++;
		size = strcspn(at, *quote ? quote : BLANKS ">");
		if (wanted) {
			buffer_append(out, at, size);
			break;
		}
		at += size + (at[size] != '\0');
	}
	return buffer_text(out);
}

static cmark_node *make_reference(cmark_node_type type, const struct html_tag *tag,
                                  const char *name)
{
	AUTO_BUFFER struct buffer url = { 0 }, alt = { 0 };
	cmark_node *node = cmark_node_new(type);
	cmark_node_set_url(node, read_attribute(tag, name, &url));
	if (*read_attribute(tag, "alt", &alt))
		cmark_node_append_child(node, markdown_tree_text(alt.data));
	return node;
}

bool markdown_tag_is_allowed(const char *html)
{
	static const char *const kept[] = { "<br>", "<sub>", "</sub>", "<sup>", "</sup>" };
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		if (strcmp(html, kept[i]) == 0)
			return true;
	return false;
}

static cmark_node *make_tag(const char *html)
{
	return markdown_tree_literal(CMARK_NODE_HTML_INLINE, html, strlen(html));
}

/* Makes the node that replaces a tag, or returns NULL to drop the tag. */
static cmark_node *translate(const char *html, const struct html_tag *tag)
{
	if (is_among(tag, " img "))
		return tag->closes ? NULL : make_reference(CMARK_NODE_IMAGE, tag, "src");
	if (is_among(tag, " a "))
		return tag->closes ? NULL : make_reference(CMARK_NODE_LINK, tag, "href");
	if (is_among(tag, " sub "))
		return make_tag(tag->closes ? "</sub>" : "<sub>");
	if (is_among(tag, " sup "))
		return make_tag(tag->closes ? "</sup>" : "<sup>");
	if (is_among(tag, " br ") || (is_among(tag, line_tags) && tag->closes))
		return make_tag("<br>");
	if (is_among(tag, cell_tags))
		return tag->closes ? markdown_tree_text(" | ") : NULL;
	if (is_among(tag, inline_tags) || is_among(tag, line_tags) || text_starts(html, "<!--"))
		return NULL;
	return markdown_tree_text(html);
}

/* Replaces one tag. `link` is the link of the last <a>, which gets all that precedes its </a>. */
static void convert_tag(cmark_node *node, cmark_node **link)
{
	const char *html = cmark_node_get_literal(node);
	struct html_tag tag = read_tag(html);
	cmark_node *other = translate(html, &tag);
	if (is_among(&tag, " a ")) {
		if (tag.closes && *link && cmark_node_parent(*link) == cmark_node_parent(node))
			while (cmark_node_next(*link) != node)
				cmark_node_append_child(*link, cmark_node_next(*link));
		*link = other;
	}
	if (other)
		cmark_node_insert_before(node, other);
	cmark_node_free(node);
}

/* Parses an HTML block again as a paragraph, which splits it into its tags, its text and any
 * Markdown. */
static void convert_block(cmark_node *block)
{
	const char *html = cmark_node_get_literal(block);
	struct html_tag tag = read_tag(html);
	if (is_among(&tag, code_tags)) {
		markdown_tree_replace(
			block, markdown_tree_literal(CMARK_NODE_CODE_BLOCK, html, strlen(html)));
		return;
	}
	AUTO_BUFFER struct buffer line = { 0 };
	if (!buffer_printf(&line, "<span>%s", html))
		abort();
	for (char *end = line.data; (end = strchr(end, '\n'));)
		*end = ' ';
	cmark_node *document = markdown_tree_parse(line.data, line.size);
	cmark_node *paragraph = cmark_node_first_child(document);
	markdown_tree_set_line(paragraph, markdown_tree_line(block));
	markdown_tree_replace(block, paragraph);
	cmark_node_free(document);
}

static bool is_blank(cmark_node *node)
{
	cmark_node_type type = cmark_node_get_type(node);
	if (type != CMARK_NODE_TEXT && type != CMARK_NODE_HTML_INLINE)
		return type == CMARK_NODE_SOFTBREAK || type == CMARK_NODE_LINEBREAK;
	const char *text = cmark_node_get_literal(node);
	return type == CMARK_NODE_TEXT ? !text[strspn(text, BLANKS)] : strcmp(text, "<br>") == 0;
}

/* Trims a paragraph's ends. Written as Markdown, a paragraph that starts with spaces could be read
 * as code, and one whose first line is a lone tag as raw HTML, in which escapes have no effect. */
static void trim(cmark_node *paragraph)
{
	cmark_node *node;
	while ((node = cmark_node_last_child(paragraph)) && is_blank(node))
		cmark_node_free(node);
	while ((node = cmark_node_first_child(paragraph)) &&
	       (is_blank(node) || (cmark_node_get_type(node) == CMARK_NODE_HTML_INLINE &&
	                           (!cmark_node_next(node) || is_blank(cmark_node_next(node))))))
		cmark_node_free(node);
	if (!node) {
		cmark_node_free(paragraph);
	} else if (cmark_node_get_type(node) == CMARK_NODE_TEXT) {
		const char *text = cmark_node_get_literal(node);
		markdown_tree_replace(node, markdown_tree_text(text + strspn(text, BLANKS)));
	}
}

/* Lists the nodes of one type only, since visiting one may free nodes of another type. */
static void list_of_type(cmark_node *document, cmark_node_type type, struct buffer *out)
{
	AUTO_BUFFER struct buffer nodes = { 0 };
	markdown_tree_list(document, &nodes);
	BUFFER_EACH (void *, node, &nodes)
		if (cmark_node_get_type(*node) == type && !buffer_append(out, node, sizeof(*node)))
			abort();
}

void markdown_tags_convert(cmark_node *document)
{
	AUTO_BUFFER struct buffer blocks = { 0 }, tags = { 0 }, paragraphs = { 0 };
	list_of_type(document, CMARK_NODE_HTML_BLOCK, &blocks);
	BUFFER_EACH (cmark_node *, block, &blocks)
		convert_block(*block);

	cmark_node *link = NULL;
	list_of_type(document, CMARK_NODE_HTML_INLINE, &tags);
	BUFFER_EACH (cmark_node *, tag, &tags)
		convert_tag(*tag, &link);

	cmark_consolidate_text_nodes(document);
	list_of_type(document, CMARK_NODE_PARAGRAPH, &paragraphs);
	BUFFER_EACH (cmark_node *, paragraph, &paragraphs)
		trim(*paragraph);
}
