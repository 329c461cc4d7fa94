/* internal.h - what the parts of jobfs-markdown do to a document's tree.
 *
 * cmark aborts the process when memory runs out, and so does all this.
 */
#pragma once

#include <cmark-gfm.h>
#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"

#define MARKDOWN_OPTIONS (CMARK_OPT_FOOTNOTES | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE)

/* As GitHub reads it. */
cmark_node *markdown_tree_parse(const char *text, size_t size);

/* Appends each node, in the order of the text, so that the tree may change as they are visited. */
void markdown_tree_list(cmark_node *root, struct buffer *nodes);

/* Appends what a reader sees of a node, on one line. */
const char *markdown_tree_plain_text(cmark_node *node, struct buffer *out);

/* A text node, or another kind that has only a literal. */
cmark_node *markdown_tree_literal(cmark_node_type type, const char *text, size_t size);
cmark_node *markdown_tree_text(const char *text);

/* Puts `other` in the place of `node`, which it frees, and gives it the children. */
void markdown_tree_replace(cmark_node *node, cmark_node *other);

/* Where in the report it stood. A new block is told so with markdown_tree_set_line(). */
int markdown_tree_line(cmark_node *node);
void markdown_tree_set_line(cmark_node *block, int line);

/* Returns a copy to free, without colour codes and other escape sequences. Any other control
 * character but white space becomes U+FFFD. */
char *markdown_sanitize_input(const char *text);

/* The same for cmark's output, where a reference such as &#27; has become a control character.
 * It drops nothing, since that could remove a backslash that escapes a tag. */
char *markdown_sanitize_output(const char *text);

/* Leaves no raw HTML but that of markdown_tag_is_allowed(). <img> and <a> become images and links,
 * tags of layout go, and any other is shown as text. */
void markdown_tags_convert(cmark_node *document);
bool markdown_tag_is_allowed(const char *html);

/* Lists the nodes that jobfs must be asked about, as in markdown.h. */
void markdown_links_collect(cmark_node *document, struct buffer *references);

/* Returns the link or image that now stands for the reference, if one does. */
cmark_node *markdown_link_resolve(cmark_node *reference, const json_t *answer);

/* Whether a link may lead there, or an image show that, without being asked about. */
bool markdown_link_is_safe(const char *url, bool is_image);
