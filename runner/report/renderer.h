/* renderer.h - renders a report with jobfs-markdown, a confined process that parses the text.
 * Between parsing and finishing, the caller decides what each reference resolves to.
 *
 * Ownership: a renderer starts zeroed but for its first three fields, and report_renderer_free()
 *            ends its process and frees what it holds.
 * Locking:   only one thread may use a renderer. The process is killed if that thread ends.
 */
#pragma once

#include "fs/base/child.h"
#include "fs/base/wire.h"
#include "runner/report/markdown_protocol.h"

struct report_renderer {
	size_t output_max; /* the limit on each frame that the program sends */
	/* Waits until `fd` is readable, or fails to give up the wait. May be NULL. */
	int (*await)(void *context, int fd, struct error *err);
	void *context;

	struct child program;
	bool had_invalid_utf8; /* the report's invalid bytes became U+FFFD */
	json_t *references;    /* as in runner/report/markdown_protocol.h */
	struct buffer title, markdown, html;
};

void report_renderer_free(struct report_renderer *renderer);

/* Refuses a file that is too large to be a report. */
MUST_CHECK int report_renderer_check_size(uint64_t size, struct error *err);

/* Parses the report, and sets `references`. Here and below, a fault of the text is -EINVAL or
 * -EFBIG. */
MUST_CHECK int report_renderer_parse(struct report_renderer *renderer, const struct buffer *bytes,
                                     struct error *err);

/* Sets `title`, `markdown` and `html`. `answers` is an array with an answer for each reference. */
MUST_CHECK int report_renderer_finish(struct report_renderer *renderer, json_t *answers,
                                      struct error *err);

/* Whether browsers show the artifact in <img>, where an SVG neither runs nor loads anything. */
bool report_can_be_figure(const json_t *record);

/* These make the answer for one reference, or return NULL when out of memory. An unresolved image
 * on the web becomes a link, for the reader to follow. */
json_t *report_reference_resolved(const json_t *record, const char *url, bool is_figure);
json_t *report_reference_unresolved(const char *target);
