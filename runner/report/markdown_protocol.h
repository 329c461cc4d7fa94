/* markdown_protocol.h - the messages between jobfs and jobfs-markdown, as frames of frame.h.
 *
 * After the program has reported that it is ready (see tools/helpers/confine.h):
 *
 *   jobfs     the report, in UTF-8
 *   program   {error}, or {references: [{target, line, is_image}]}: each link or image that doesn't
 *             lead to a web page, a mail address or a heading, or hold its own picture
 *   jobfs     [{url, is_figure, is_embedded, title, caption}], an answer for each reference. One
 *             without `url` is unresolved. An image that is no figure becomes a link.
 *   program   {error}, or {title}; then the Markdown; then the body of the HTML
 *
 * In the HTML, the URL of an embedded reference is EMBED_SCHEME followed by its index.
 */
#pragma once

#include "fs/base/macros.h"

#define MARKDOWN_PROGRAM "jobfs-markdown"
#define EMBED_SCHEME "jobfs-embed:"
#define ARTIFACT_SCHEME "artifact://"

#define REPORT_BYTES_MAX (8 * MIB)
#define REPORT_MEMORY_MAX GIB

enum {
	REPORT_SECONDS_MAX = 30,
	REPORT_DEPTH_MAX = 100,
	REPORT_REFERENCES_MAX = 10000,
};
