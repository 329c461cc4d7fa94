/* text.h - showing and testing bytes that a user or a job chose, whatever the locale.
 *
 * Each function that has a buffer `out` appends to it, and returns buffer_text(out).
 */
#pragma once

#include "fs/base/buffer.h"

/* The first text that isn't ASCII loads the locale C.UTF-8. This loads it at once, for a process
 * that is about to enter a root which it doesn't trust. */
void text_load_locale(void);

/* Escapes text for display. Printable UTF-8 is kept. Control characters, those that reorder text,
 * and bytes that aren't UTF-8 become \n, \t or \xNN, so the result is one line that does nothing to
 * a terminal. */
const char *text_for_terminal(struct buffer *out, const char *bytes);

/* Makes valid UTF-8, for JSON and SQL: each invalid byte becomes U+FFFD. */
const char *text_as_utf8(struct buffer *out, const char *bytes);

/* Encodes each byte as two lowercase hex digits. */
const char *text_hex(struct buffer *out, const void *bytes, size_t size);

/* Decodes the output of text_hex(). Returns NULL if `hex` is anything else. */
const char *text_unhex(struct buffer *out, const char *hex);

/* Fills `size` bytes with unpredictable hex digits and a terminating NUL. */
void text_random(char *out, size_t size);

bool text_is_utf8(const char *bytes);

bool text_starts(const char *text, const char *start);
bool text_starts_any_case(const char *text, const char *start);
