/* links.c - finds the links and images that jobfs must be asked about, and applies its answers. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/report/markdown_protocol.h"
#include "tools/helpers/markdown/internal.h"

enum {
	SHOWN_TARGET_MAX = 200
};

static bool starts_with_any(const char *url, const char *const *starts)
{
	for (; *starts; starts++)
		if (text_starts_any_case(url, *starts))
			return true;
	return false;
}

bool markdown_link_is_safe(const char *url, bool is_image)
{
	static const char *const link_prefixes[] = { "http://", "https://", "mailto:", "#", NULL };
	static const char *const image_prefixes[] = { "data:image/png;base64,",
		                                      "data:image/jpeg;base64,",
		                                      "data:image/gif;base64,",
		                                      "data:image/webp;base64,", NULL };
	return starts_with_any(url, is_image ? image_prefixes : link_prefixes);
}

/* Sets a URL with its unsafe bytes escaped. cmark writes a link that shows its own URL between <
 * and >, and escapes nothing there. */
static void set_url(cmark_node *node, const char *url)
{
	AUTO_BUFFER struct buffer safe = { 0 };
	for (const char *c = url; *c; c++)
		if ((unsigned char)*c <= ' ' || strchr("<>\"\\`|\x7f", *c))
			buffer_printf(&safe, "%%%02X", *c);
		else
			buffer_append(&safe, c, 1);
	cmark_node_set_url(node, buffer_text(&safe));
}

static bool is_reference(cmark_node *node)
{
	return cmark_node_get_type(node) == CMARK_NODE_LINK ||
	       cmark_node_get_type(node) == CMARK_NODE_IMAGE;
}

static bool is_within_reference(cmark_node *node)
{
	while ((node = cmark_node_parent(node)))
		if (is_reference(node))
			return true;
	return false;
}

static cmark_node *make_link(const char *url)
{
	cmark_node *link = cmark_node_new(CMARK_NODE_LINK);
	set_url(link, url);
	return link;
}

/* Makes an image of ![Sales](my chart.png), which is plain text to Markdown, so that the figure
 * doesn't go missing unnoticed. */
static void find_spaced_images(cmark_node *node)
{
	const char *text = cmark_node_get_literal(node), *rest = text;
	for (const char *at = text, *start; (start = strstr(at, "!["));) {
		const char *label = start + strlen("![");
		const char *middle = label + strcspn(label, "[]");
		at = label;
		if (!text_starts(middle, "]("))
			continue;
		const char *target = middle + strlen("]("), *end = target;
		for (int depth = 1;
		     *end && *end != '[' && (depth += (*end == '(') - (*end == ')'));)
			end++;
		if (*end != ')' || !memchr(target, ' ', (size_t)(end - target)))
			continue;
		AUTO_BUFFER struct buffer url = { 0 };
		buffer_append(&url, target, (size_t)(end - target));
		cmark_node *image = cmark_node_new(CMARK_NODE_IMAGE);
		cmark_node_set_url(image, buffer_text(&url));
		if (middle > label)
			cmark_node_append_child(image,
			                        markdown_tree_literal(CMARK_NODE_TEXT, label,
			                                              (size_t)(middle - label)));
		if (start > rest)
			cmark_node_insert_before(node,
			                         markdown_tree_literal(CMARK_NODE_TEXT, rest,
			                                               (size_t)(start - rest)));
		cmark_node_insert_before(node, image);
		at = rest = end + 1;
	}
	if (rest != text && *rest)
		markdown_tree_replace(node, markdown_tree_text(rest));
	else if (rest != text)
		cmark_node_free(node);
}

/* Makes a link of each artifact://name that stands in plain text. */
static void link_bare_names(cmark_node *node)
{
	const char *text = cmark_node_get_literal(node), *rest = text;
	for (const char *start; (start = strstr(rest, ARTIFACT_SCHEME));) {
		size_t size = strcspn(start, " \t\n\"'()<>[]");
		while (strchr(".,;:!?", start[size - 1]))
			size--;
		cmark_node *name = markdown_tree_literal(CMARK_NODE_TEXT, start, size);
		cmark_node *link = cmark_node_new(CMARK_NODE_LINK);
		cmark_node_set_url(link, cmark_node_get_literal(name));
		cmark_node_append_child(link, name);
		cmark_node_insert_before(
			node, markdown_tree_literal(CMARK_NODE_TEXT, rest, (size_t)(start - rest)));
		cmark_node_insert_before(node, link);
		rest = start + size;
	}
	if (rest != text)
		markdown_tree_replace(node, markdown_tree_text(rest));
}

static void unwrap(cmark_node *node)
{
	for (cmark_node *child; (child = cmark_node_first_child(node));)
		if (!cmark_node_insert_before(node, child))
			abort();
	cmark_node_free(node);
}

static void visit_plain_text(cmark_node *document, void (*visit)(cmark_node *))
{
	AUTO_BUFFER struct buffer nodes = { 0 };
	markdown_tree_list(document, &nodes);
	BUFFER_EACH (cmark_node *, node, &nodes)
		if (cmark_node_get_type(*node) == CMARK_NODE_TEXT && !is_within_reference(*node))
			visit(*node);
}

void markdown_links_collect(cmark_node *document, struct buffer *references)
{
	visit_plain_text(document, find_spaced_images);
	visit_plain_text(document, link_bare_names);

	AUTO_BUFFER struct buffer nodes = { 0 };
	markdown_tree_list(document, &nodes);
	BUFFER_EACH (void *, node, &nodes) {
		if (!is_reference(*node))
			continue;
		const char *url = cmark_node_get_url(*node);
		bool is_image = cmark_node_get_type(*node) == CMARK_NODE_IMAGE;
		if (!*url && !is_image)
			unwrap(*node);
		else if (markdown_link_is_safe(url, is_image))
			set_url(*node, url);
		else if (!buffer_append(references, node, sizeof(*node)))
			abort();
	}
}

/* Whether a link or an image has no text, or only its own target as text. */
static bool lacks_label(cmark_node *node)
{
	cmark_node *child = cmark_node_first_child(node);
	return !child ||
	       (!cmark_node_next(child) && cmark_node_get_type(child) == CMARK_NODE_TEXT &&
	        strcmp(cmark_node_get_literal(child), cmark_node_get_url(node)) == 0);
}

static void set_default_label(cmark_node *node, const char *label)
{
	if (!lacks_label(node))
		return;
	if (cmark_node_first_child(node))
		cmark_node_free(cmark_node_first_child(node));
	cmark_node_append_child(node, markdown_tree_text(label));
}

static void mark_unresolved(cmark_node *node)
{
	const char *target = cmark_node_get_url(node);
	size_t size = strnlen(target, SHOWN_TARGET_MAX);
	while ((target[size] & 0xc0) == 0x80) /* Don't cut within a UTF-8 character. */
		size--;
	AUTO_BUFFER struct buffer note = { 0 };
	buffer_printf(&note, "%s[unresolved: %.*s]", lacks_label(node) ? "" : " ", (int)size,
	              target);
	set_default_label(node, "");
	cmark_node_append_child(node, markdown_tree_text(buffer_text(&note)));
	unwrap(node);
}

/* Adds a caption, but only below a figure that has its paragraph to itself. */
static void add_caption(cmark_node *image, const char *caption)
{
	cmark_node *paragraph = cmark_node_parent(image);
	if (cmark_node_get_type(paragraph) != CMARK_NODE_PARAGRAPH || cmark_node_next(image) ||
	    cmark_node_previous(image))
		return;
	cmark_node *emphasis = cmark_node_new(CMARK_NODE_EMPH);
	cmark_node_append_child(emphasis, markdown_tree_text(caption));
	cmark_node_append_child(paragraph, cmark_node_new(CMARK_NODE_LINEBREAK));
	cmark_node_append_child(paragraph, emphasis);
}

/* Returns a text of the answer on one line, with no blank at either end. */
static const char *read_label(const json_t *answer, const char *key, struct buffer *out)
{
	AUTO_FREE char *clean = markdown_sanitize_input(json_get_text_or_empty(answer, key));
	const char *text = clean;
	for (size_t size; *(text += strspn(text, " \t\r\n")); text += size) {
		size = strcspn(text, " \t\r\n");
		buffer_printf(out, "%s%.*s", out->size ? " " : "", (int)size, text);
	}
	return buffer_text(out);
}

cmark_node *markdown_link_resolve(cmark_node *reference, const json_t *answer)
{
	const char *url = json_get_text(answer, "url");
	if (!url) {
		mark_unresolved(reference);
		return NULL;
	}
	AUTO_BUFFER struct buffer title = { 0 }, caption = { 0 };
	set_default_label(reference, read_label(answer, "title", &title));
	set_url(reference, url);
	if (json_get_flag(answer, "is_figure")) {
		if (*read_label(answer, "caption", &caption))
			add_caption(reference, caption.data);
		return reference;
	}
	if (cmark_node_get_type(reference) == CMARK_NODE_LINK)
		return reference;
	if (is_within_reference(reference)) { /* Such as a badge. Links don't nest. */
		unwrap(reference);
		return NULL;
	}
	cmark_node *link = make_link(url);
	markdown_tree_replace(reference, link);
	return link;
}
