/* text.h - showing and testing bytes that a user or a job chose, whatever the locale.
 *
 * Each function that has a buffer `out` appends to it, and returns buffer_text(out).
 */
#pragma once

#include "fs/base/buffer.h"

/* Keeps printable UTF-8. Control characters, those that reorder text, and bytes that aren't
 * UTF-8 become \n, \t or \xNN, so the result is one line that does nothing to a terminal. */
const char *text_for_terminal(struct buffer *out, const char *bytes);

/* Valid UTF-8, for JSON and SQL: each byte that isn't becomes U+FFFD. */
const char *text_as_utf8(struct buffer *out, const char *bytes);

/* Two lowercase digits a byte. */
const char *text_hex(struct buffer *out, const void *bytes, size_t size);

/* Undoes text_hex(). Check for NULL, which says that `hex` is something else. */
const char *text_unhex(struct buffer *out, const char *hex);

/* Fills `size` bytes with hex digits that nobody can foresee, and a terminator. */
void text_random(char *out, size_t size);

bool text_is_utf8(const char *bytes);

bool text_starts(const char *text, const char *start);
bool text_starts_any_case(const char *text, const char *start);
