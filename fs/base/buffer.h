/* buffer.h - a growing run of bytes, also used as an array of any one type.
 *
 * A zeroed buffer is empty. A failed allocation sets `failed` and makes later appends do nothing,
 * so a series of appends needs one check, at its end. A NUL always follows the bytes.
 */
#pragma once

#include <stdlib.h>

#include "fs/base/macros.h"

struct buffer {
	char *data; /* NULL until the first append */
	size_t size;
	size_t capacity;
	bool failed;
};

/* Makes room for `extra` more bytes. These three return false once the buffer has failed. */
bool buffer_reserve(struct buffer *buffer, size_t extra);
bool buffer_append(struct buffer *buffer, const void *bytes, size_t size);
bool buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts `size` bytes in the place of the `removed` ones at `offset`. It can't fail where room for
 * the growth was reserved. */
bool buffer_splice(struct buffer *buffer, size_t offset, size_t removed, const void *bytes,
                   size_t size);

/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Gives back the room that isn't in use. */
void buffer_shrink(struct buffer *buffer);

/* The bytes as a string, valid until the next change; "" if there are none. */
const char *buffer_text(const struct buffer *buffer);

/* For a buffer of strings, each with its NUL. Pass NULL for the first; NULL follows the last. */
bool buffer_add_string(struct buffer *buffer, const char *text);
const char *buffer_next_string(const struct buffer *buffer, const char *after);

/* Hands the bytes over as a string to free(), or NULL after a failure. Empties the buffer. */
char *buffer_take(struct buffer *buffer);

/* Empties the buffer and forgets a failure. */
void buffer_free(struct buffer *buffer);

/* The first index `at` below `count` for which `is_before` is false, where it is true of all that
 * come earlier; `count` if there is none. */
#define LOWER_BOUND(at, count, is_before)                                                          \
	({                                                                                         \
		size_t low_ = 0, high_ = (count);                                                  \
		while (low_ < high_) {                                                             \
			/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                           \
			size_t at = low_ + (high_ - low_) / 2;                                     \
			if (is_before)                                                             \
				low_ = (at) + 1;                                                   \
			else                                                                       \
				high_ = (at);                                                      \
		}                                                                                  \
		low_;                                                                              \
	})

#define AUTO_BUFFER CLEANUP(buffer_free)
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))

/* The body must not append to the buffer. */
#define BUFFER_EACH(type, item, buffer)                                                            \
	for (__typeof__(type) *(item) = BUFFER_ITEMS(buffer, __typeof__(type));                    \
	     (item) && (const char *)(item) < (buffer)->data + (buffer)->size; (item)++)

/* As qsort() and bsearch(), which mustn't be given the NULL of an empty buffer. */
#define BUFFER_SORT(buffer, type, compare)                                                         \
	((buffer)->data ? qsort((buffer)->data, BUFFER_COUNT(buffer, type), sizeof(type), compare) \
	                : (void)0)
#define BUFFER_FIND(buffer, type, key, compare)                                                    \
	((type *)((buffer)->data ? bsearch(key, (buffer)->data, BUFFER_COUNT(buffer, type),        \
	                                   sizeof(type), compare)                                  \
	                         : NULL))
