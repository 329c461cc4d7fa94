/* output.h - what jobfs itself prints. */
#pragma once

#include "fs/base/wire.h"

/* One line on stderr, "jobfs: ...", safe for a terminal whatever it quotes. */
void output_message(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same for a string that wire_from_bytes() made. */
void output_message_bytes(const json_t *bytes);

/* A line on stdout: exact for a script, and safe for a terminal. */
void output_path(const char *path);

/* JSON in ASCII, which is safe for a terminal: a whole document, or one line without its end. */
void output_json(const json_t *value);
void output_json_inline(const json_t *value);

/* Whether all that was printed to stdout so far was written. The first doesn't flush. */
MUST_CHECK int output_check(struct error *err);
MUST_CHECK int output_flush(struct error *err);

/* The daemon's progress as one line on stderr, if that is a terminal.
 *
 * Ownership: start one zeroed, and call progress_line_clear() before anything else is printed.
 */

struct progress_line {
	int width; /* of what it shows now */
};

/* `progress` is {step, done, total}. */
void progress_line_draw(struct progress_line *progress_line, const json_t *progress);
void progress_line_clear(struct progress_line *progress_line);
