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

/* buffer_reserve() makes room for `extra` more bytes. All three functions return false once the
 * buffer has failed. */
bool buffer_reserve(struct buffer *buffer, size_t extra);
bool buffer_append(struct buffer *buffer, const void *bytes, size_t size);
bool buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Replaces the `removed` bytes at `offset` with `size` new ones. It can't fail if room for the
 * growth was reserved. */
bool buffer_splice(struct buffer *buffer, size_t offset, size_t removed, const void *bytes,
                   size_t size);

/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Frees the unused capacity. */
void buffer_shrink(struct buffer *buffer);

/* The bytes as a string, valid until the next change; "" if there are none. */
const char *buffer_text(const struct buffer *buffer);

/* A buffer can hold a series of NUL-terminated strings. To iterate, pass NULL as `after` for the
 * first string; the result is NULL after the last. */
bool buffer_add_string(struct buffer *buffer, const char *text);
const char *buffer_next_string(const struct buffer *buffer, const char *after);

/* Hands the bytes over as a string to free(), or NULL after a failure. Empties the buffer. */
char *buffer_take(struct buffer *buffer);

/* Empties the buffer and forgets a failure. */
void buffer_free(struct buffer *buffer);

/* Binary search: the first index `at` below `count` for which `is_before` is false, or `count` if
 * there is none. `is_before` must be true for all earlier indexes. */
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

/* Iterates over the items. The loop's body must not append to the buffer. */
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
