/* internal.h - what the parts of jobfs-markdown do to a document's tree.
 *
 * The program has one thread. cmark aborts the process when memory runs out, and so do these.
 */
#pragma once

#include <cmark-gfm.h>
#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"

#define MARKDOWN_OPTIONS (CMARK_OPT_FOOTNOTES | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE)

/* Parses the text with the extensions that GitHub uses. */
cmark_node *markdown_tree_parse(const char *text, size_t size);

/* Appends a pointer to each node, in the order of the text, so that the caller may change the tree
 * while it visits them. */
void markdown_tree_list(cmark_node *root, struct buffer *nodes);

/* Appends what a reader sees of a node, on one line. */
const char *markdown_tree_plain_text(cmark_node *node, struct buffer *out);

/* These make a text node, or a node of another type that has only a literal. */
cmark_node *markdown_tree_literal(cmark_node_type type, const char *text, size_t size);
cmark_node *markdown_tree_text(const char *text);

/* Puts `other` in the place of `node`, moves the children over, and frees `node`. */
void markdown_tree_replace(cmark_node *node, cmark_node *other);

/* The line of the report at which a node stood. A new block gets its line from
 * markdown_tree_set_line(). */
int markdown_tree_line(cmark_node *node);
void markdown_tree_set_line(cmark_node *block, int line);

/* Returns a copy to free, without colour codes and other escape sequences. Any other control
 * character but white space becomes U+FFFD. */
char *markdown_sanitize_input(const char *text);

/* As markdown_sanitize_input(), for cmark's output, where a character reference such as &#27; has
 * become a control character. It drops nothing, since that could remove a backslash that escapes a
 * tag. */
char *markdown_sanitize_output(const char *text);

/* Leaves no raw HTML but the tags of markdown_tag_is_allowed(). <img> and <a> become images and
 * links, layout tags are dropped, and any other tag is shown as text. */
void markdown_tags_convert(cmark_node *document);
bool markdown_tag_is_allowed(const char *html);

/* Lists the references: the nodes that jobfs must be asked about, as markdown_protocol.h says. */
void markdown_links_collect(cmark_node *document, struct buffer *references);

/* Applies jobfs's answer to a reference. Returns the link or image that stands for it, or NULL if
 * it became text. */
cmark_node *markdown_link_resolve(cmark_node *reference, const json_t *answer);

/* Whether a link or an image may have this URL without jobfs being asked about it. */
bool markdown_link_is_safe(const char *url, bool is_image);
