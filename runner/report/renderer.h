/* renderer.h - a report on its way through jobfs-markdown, which reads the text and can reach
 * nothing. Between the two calls, the caller decides what each reference gets.
 *
 * Ownership: start a rendering zeroed but for its first group, and end it with rendering_free().
 * Locking:   one thread for each rendering, with which its process ends.
 */
#pragma once

#include "fs/base/child.h"
#include "fs/base/wire.h"
#include "runner/report/markdown_protocol.h"

struct rendering {
	size_t output_max; /* of each thing that the program sends */
	/* May be NULL. Waits until `fd` is readable, or gives a reason not to. */
	int (*await)(void *context, int fd, struct error *err);
	void *context;

	struct child program;
	bool was_mended;    /* its bytes that aren't UTF-8 became U+FFFD */
	json_t *references; /* as in runner/report/markdown_protocol.h */
	struct buffer title, markdown, html;
};

void rendering_free(struct rendering *rendering);

/* Whether a file of this size may be a report. */
MUST_CHECK int rendering_check_size(uint64_t size, struct error *err);

/* Gives `references`. Here and below, what is wrong with the text is -EINVAL or -EFBIG. */
MUST_CHECK int rendering_parse(struct rendering *rendering, const struct buffer *bytes,
                               struct error *err);

/* Gives the rest, from an array with an answer for each reference. */
MUST_CHECK int rendering_finish(struct rendering *rendering, json_t *answers, struct error *err);

/* Whether browsers show the artifact in <img>, where an SVG neither runs nor loads anything. */
bool can_be_figure(const json_t *record);

/* The answers, or NULL for no memory. An image on the web is left to the reader, as a link. */
json_t *answer_resolved(const json_t *record, const char *url, bool is_figure);
json_t *answer_unresolved(const char *target);
