/* markdown_protocol.h - how jobfs talks to jobfs-markdown, in the parcels of fs/base/frame.h.
 *
 * After the program's greeting (see confine.h):
 *
 *   jobfs     the report, in UTF-8
 *   program   {error}, or {references: [{target, line, is_image}]}: each link or image that doesn't
 *             lead to a web page, an address or a heading, or hold its own picture
 *   jobfs     [{url, is_figure, is_embedded, title, caption}], one for each. Without `url` it is
 *             unresolved. A link to the target stands for an image that is no figure.
 *   program   {error}, or {title}; then the Markdown; then the body of the HTML
 *
 * In the HTML, the URL of a reference that is embedded is EMBED_SCHEME and its index.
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
