/* mask.h - hides a request's secrets where its response repeats them.
 *
 * A form is one spelling of a secret, such as the percent-encoded one. Each hidden byte becomes a
 * '*', so lengths don't change.
 *
 * Ownership: a mask starts zeroed, and then hides nothing. mask_free() frees what it holds.
 * Locking:   only one thread may use a mask.
 */
#pragma once

#include "fs/base/buffer.h"

struct mask {
	struct buffer forms; /* what to hide: strings, each with its NUL */
	struct buffer held;  /* the end of the body so far, while it is an unfinished word */
	size_t held_hidden;  /* how many held bytes belong to a form that was found */
};

/* Adds a string to hide. Returns false when out of memory. */
MUST_CHECK bool mask_add(struct mask *mask, const char *form);

/* Whether there is anything to hide, in which case the response must come unencoded. */
static inline bool mask_active(const struct mask *mask)
{
	return mask->forms.size > 0;
}

/* The length of the longest string to hide; 0 if there is none. */
size_t mask_longest_form(const struct mask *mask);

/* Masks a complete text in place, such as a header's value or a reason phrase. */
void mask_text(const struct mask *mask, char *bytes, size_t size);

/* These mask a body that comes in pieces, without its framing. mask_feed() appends to `out` all
 * that is safe to pass on so far, and mask_flush() the rest. They return false when out of
 * memory. */
MUST_CHECK bool mask_feed(struct mask *mask, const void *bytes, size_t size, struct buffer *out);
MUST_CHECK bool mask_flush(struct mask *mask, struct buffer *out);

/* Leaves the mask zeroed. */
void mask_free(struct mask *mask);

#define AUTO_MASK CLEANUP(mask_free)
