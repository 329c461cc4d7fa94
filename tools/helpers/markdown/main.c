/* jobfs-markdown - writes a job's report again as Markdown and HTML in which nothing runs or loads.
 *
 * See runner/report/markdown_protocol.h.
 */
#include "runner/report/markdown_protocol.h"

#include <cmark-gfm-core-extensions.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "fs/base/frame.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "tools/helpers/confine.h"
#include "tools/helpers/markdown/internal.h"

/* What cmark writes between two lists. */
#define LIST_END "<!-- end list -->\n"

static bool is_rule(const char *line)
{
	return text_starts(line, "---") && strcspn(line, "\r\n") == 3 + strspn(line + 3, " \t");
}

/* Returns the start of the next line, or the end of the text. A line ends in LF, CRLF or CR. */
static char *next_line(char *line)
{
	line += strcspn(line, "\r\n");
	return line + (text_starts(line, "\r\n") ? 2 : *line != '\0');
}

/* Turns YAML front matter into a code block. As Markdown it would be a heading, and so the page's
 * title. */
static void fence_front_matter(char *text)
{
	char *start = text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0);
	char *first = next_line(start);
	if (!is_rule(start) || first[strcspn(first, ": \r\n")] != ':')
		return;
	for (char *end = next_line(first); *end; end = next_line(end))
		if (is_rule(end)) {
			memset(start, '~', 3);
			memset(end, '~', 3);
			return;
		}
}

static int check_depth(cmark_node *document, struct error *err)
{
	cmark_node *node = document;
	for (int depth = 0; node;) {
		if (depth > REPORT_DEPTH_MAX)
			return error_msg(err, E2BIG, "line %d nests more than %d levels deep",
			                 markdown_tree_line(node), REPORT_DEPTH_MAX);
		if (cmark_node_first_child(node)) {
			node = cmark_node_first_child(node);
			depth++;
			continue;
		}
		for (; node && !cmark_node_next(node); depth--)
			node = cmark_node_parent(node);
		node = cmark_node_next(node);
	}
	return 0;
}

/* Reduces each code block's info string to a plain word. Some tools take ```{=html} for raw HTML,
 * or run ```{python}. */
static void sanitize_languages(cmark_node *document)
{
	AUTO_BUFFER struct buffer nodes = { 0 };
	markdown_tree_list(document, &nodes);
	BUFFER_EACH (cmark_node *, node, &nodes) {
		if (cmark_node_get_type(*node) != CMARK_NODE_CODE_BLOCK)
			continue;
		char language[32] = "text";
		(void)sscanf(cmark_node_get_fence_info(*node), "%31[A-Za-z0-9+#._-]", language);
		cmark_node_set_fence_info(*node, language);
	}
}

static int request_answers(const struct buffer *references, json_t **out_answers, struct error *err)
{
	if (BUFFER_COUNT(references, void *) > REPORT_REFERENCES_MAX)
		return error_msg(err, E2BIG, "it has more than %d references to files",
		                 REPORT_REFERENCES_MAX);
	json_t *list = json_array();
	BUFFER_EACH (cmark_node *, node, references) {
		json_t *row = json_pack("{s:s, s:i, s:b}", "target", cmark_node_get_url(*node),
		                        "line", markdown_tree_line(*node), "is_image",
		                        cmark_node_get_type(*node) == CMARK_NODE_IMAGE);
		if (json_array_append_new(list, row) < 0)
			abort();
	}
	return frame_send_json(STDOUT_FILENO, json_pack("{s:o}", "references", list), err)
	               ?: frame_receive_json(STDIN_FILENO, REPORT_MEMORY_MAX, out_answers, err);
}

static bool is_inert(cmark_node *node, const json_t *given_urls, bool with_links)
{
	cmark_node_type type = cmark_node_get_type(node);
	if (type == CMARK_NODE_HTML_BLOCK)
		return strcmp(cmark_node_get_literal(node), LIST_END) == 0;
	if (type == CMARK_NODE_HTML_INLINE)
		return markdown_tag_is_allowed(cmark_node_get_literal(node));
	if (type != CMARK_NODE_IMAGE && (type != CMARK_NODE_LINK || !with_links))
		return true;
	const char *url = cmark_node_get_url(node);
	return markdown_link_is_safe(url, type == CMARK_NODE_IMAGE) ||
	       json_object_get(given_urls, url);
}

/* Frees the document. */
static bool is_all_inert(cmark_node *document, const json_t *given_urls, bool with_links)
{
	AUTO_BUFFER struct buffer nodes = { 0 };
	markdown_tree_list(document, &nodes);
	bool inert = true;
	BUFFER_EACH (cmark_node *, node, &nodes)
		inert &= is_inert(*node, given_urls, with_links);
	cmark_node_free(document);
	return inert;
}

/* cmark doesn't promise that what it writes reads back the same, so this parses the output twice:
 * as GitHub does, and as a viewer without extensions does, for which a footnote of one word defines
 * a link. */
static int check_markdown(const char *text, const json_t *answers, struct error *err)
{
	AUTO_JSON json_t *urls = json_object();
	for (size_t i = 0; i < json_array_size(answers); i++) {
		const char *url = json_get_text(json_array_get(answers, i), "url");
		if (url && !strchr(url, ':'))
			json_object_set_new(urls, url, json_true());
	}
	size_t size = strlen(text);
	if (is_all_inert(markdown_tree_parse(text, size), urls, true) &&
	    is_all_inert(cmark_parse_document(text, size, CMARK_OPT_DEFAULT), urls, false))
		return 0;
	return error_msg(
		err, EINVAL,
		"it has HTML or a link, as in a footnote's label or between pieces of code, "
		"that can't be written as harmless Markdown");
}

/* Gives a heading the anchor that GitHub would, which a table of contents links to. */
static void add_anchor(cmark_node *heading, json_t *counts)
{
	AUTO_BUFFER struct buffer words = { 0 }, name = { 0 }, html = { 0 };
	const char *rest = markdown_tree_plain_text(heading, &words);
	wchar_t c;
	for (int size; (size = mbtowc(&c, rest, MB_CUR_MAX)) > 0; rest += size)
		if (iswalnum(c) || wcschr(L" -_", c))
			buffer_printf(&name, "%lc", c == ' ' ? '-' : towlower(c));
	json_int_t earlier = json_get_integer(counts, buffer_text(&name));
	json_object_set_new(counts, buffer_text(&name), json_integer(earlier + 1));
	if (earlier > 0)
		buffer_printf(&name, "-%lld", earlier);
	buffer_printf(&html, "<a id=\"%s\"></a>", buffer_text(&name));
	cmark_node_prepend_child(heading, markdown_tree_literal(CMARK_NODE_HTML_INLINE,
	                                                        buffer_text(&html), html.size));
}

/* Gives each heading an anchor. `title` gets the text of the first heading. */
static void add_anchors(cmark_node *document, struct buffer *title)
{
	AUTO_BUFFER struct buffer nodes = { 0 };
	AUTO_JSON json_t *counts = json_object();
	markdown_tree_list(document, &nodes);
	BUFFER_EACH (cmark_node *, node, &nodes) {
		if (cmark_node_get_type(*node) != CMARK_NODE_HEADING)
			continue;
		if (title->size == 0)
			markdown_tree_plain_text(*node, title);
		add_anchor(*node, counts);
	}
}

static void mark_embedded(const struct buffer *references, const json_t *answers)
{
	for (size_t i = 0; i < BUFFER_COUNT(references, void *); i++) {
		cmark_node *node = BUFFER_ITEMS(references, cmark_node *)[i];
		char url[sizeof(EMBED_SCHEME) + 20];
		(void)snprintf(url, sizeof(url), EMBED_SCHEME "%zu", i);
		if (node && json_get_flag(json_array_get(answers, i), "is_embedded"))
			cmark_node_set_url(node, url);
	}
}

static int render(cmark_node *document, const struct buffer *references, const json_t *answers,
                  struct error *err)
{
	AUTO_FREE char *raw_markdown = cmark_render_commonmark(document, MARKDOWN_OPTIONS, 0);
	AUTO_FREE char *markdown = markdown_sanitize_output(raw_markdown);
	int rc = check_markdown(markdown, answers, err);
	if (rc < 0)
		return rc;
	AUTO_BUFFER struct buffer title = { 0 };
	add_anchors(document, &title);
	mark_embedded(references, answers);
	/* The only raw HTML left is our own. */
	AUTO_FREE char *raw_html =
		cmark_render_html(document, MARKDOWN_OPTIONS | CMARK_OPT_UNSAFE, NULL);
	AUTO_FREE char *html = markdown_sanitize_output(raw_html);
	AUTO_FREE char *clean_title = markdown_sanitize_output(buffer_text(&title));
	rc = frame_send_json(STDOUT_FILENO, json_pack("{s:s}", "title", clean_title), err);
	if (rc < 0)
		return rc;
	rc = frame_send(STDOUT_FILENO, markdown, strlen(markdown), err);
	if (rc < 0)
		return rc;
	return frame_send(STDOUT_FILENO, html, strlen(html), err);
}

static int serve(struct error *err)
{
	AUTO_BUFFER struct buffer received = { 0 }, references = { 0 };
	int rc = frame_receive(STDIN_FILENO, 3 * REPORT_BYTES_MAX, &received, err);
	if (rc < 0)
		return rc;
	AUTO_FREE char *text = markdown_sanitize_input(buffer_text(&received));
	fence_front_matter(text);
	cmark_node *document = markdown_tree_parse(text, strlen(text));
	markdown_tags_convert(document);
	rc = check_depth(document, err);
	if (rc < 0)
		return rc;
	sanitize_languages(document);
	markdown_links_collect(document, &references);

	AUTO_JSON json_t *answers = NULL;
	rc = request_answers(&references, &answers, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < BUFFER_COUNT(&references, void *); i++) {
		cmark_node **node = &BUFFER_ITEMS(&references, cmark_node *)[i];
		*node = markdown_link_resolve(*node, json_array_get(answers, i));
	}
	return render(document, &references, answers, err);
}

int main(void)
{
	struct error err;
	cmark_gfm_core_extensions_ensure_registered();
	/* These two read files, which are out of reach afterwards. */
	json_object_seed(0);
	(void)setlocale(LC_CTYPE, "C.UTF-8");
	confine_and_report_ready(REPORT_MEMORY_MAX);
	confine_cpu_time(REPORT_SECONDS_MAX);
	if (serve(&err) < 0)
		IGNORE_RESULT(frame_send_json(STDOUT_FILENO, json_pack("{s:s}", "error", err.text),
		                              NULL));
	_exit(0);
}
