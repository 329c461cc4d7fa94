/* output.h - what jobfs itself prints. */
#pragma once

#include "fs/base/wire.h"

/* Prints "jobfs: ..." as one line on stderr, escaped for a terminal. */
void output_message(const char *format, ...) PRINTF_LIKE(1, 2);

/* Like output_message(), for a string that wire_from_bytes() made. */
void output_message_bytes(const json_t *bytes);

/* Prints a line on stdout: escaped if stdout is a terminal, and otherwise exact. */
void output_path(const char *path);

/* Each prints JSON in ASCII, which is safe for a terminal. output_json() prints an indented
 * document, and output_json_inline() one line without a newline. */
void output_json(const json_t *value);
void output_json_inline(const json_t *value);

/* Each fails if any write to stdout has failed. output_check() doesn't flush. */
MUST_CHECK int output_check(struct error *err);
MUST_CHECK int output_flush(struct error *err);

/* progress_line.c: shows the daemon's progress as one line on stderr, if stderr is a terminal.
 *
 * Ownership: start one zeroed, and call progress_line_clear() before anything else is printed.
 */

struct progress_line {
	int width; /* of the text on the screen */
};

/* `progress` is {step, done, total}. */
void progress_line_draw(struct progress_line *progress_line, const json_t *progress);
void progress_line_clear(struct progress_line *progress_line);
