/* renderer.h - a report on its way through jobfs-markdown, which reads the text and can reach
 * nothing. Between the two calls, the caller decides what each reference gets.
 *
 * Ownership: start a rendering zeroed but for its first group, and end it with
 * report_renderer_free(). Locking:   one thread for each rendering, with which its process ends.
 */
#pragma once

#include "fs/base/child.h"
#include "fs/base/wire.h"
#include "runner/report/markdown_protocol.h"

struct report_renderer {
	size_t output_max; /* of each thing that the program sends */
	/* May be NULL. Waits until `fd` is readable, or gives a reason not to. */
	int (*await)(void *context, int fd, struct error *err);
	void *context;

	struct child program;
	bool had_invalid_utf8; /* its bytes that aren't UTF-8 became U+FFFD */
	json_t *references;    /* as in runner/report/markdown_protocol.h */
	struct buffer title, markdown, html;
};

void report_renderer_free(struct report_renderer *renderer);

/* Whether a file of this size may be a report. */
MUST_CHECK int report_renderer_check_size(uint64_t size, struct error *err);

/* Gives `references`. Here and below, what is wrong with the text is -EINVAL or -EFBIG. */
MUST_CHECK int report_renderer_parse(struct report_renderer *renderer, const struct buffer *bytes,
                                     struct error *err);

/* Gives the rest, from an array with an answer for each reference. */
MUST_CHECK int report_renderer_finish(struct report_renderer *renderer, json_t *answers,
                                      struct error *err);

/* Whether browsers show the artifact in <img>, where an SVG neither runs nor loads anything. */
bool report_can_be_figure(const json_t *record);

/* The answers, or NULL for no memory. An image on the web is left to the reader, as a link. */
json_t *report_reference_resolved(const json_t *record, const char *url, bool is_figure);
json_t *report_reference_unresolved(const char *target);
