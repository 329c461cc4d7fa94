/* fuzz.h - chance that is the same in every run, unless JOBFS_FUZZ_SEED names another number.
 * JOBFS_FUZZ_ROUNDS multiplies the rounds.
 */
#pragma once

#include <stdlib.h>

#include "fs/base/buffer.h"

static inline size_t fuzz_rounds(size_t usual)
{
	return usual * strtoul(getenv("JOBFS_FUZZ_ROUNDS") ?: "1", NULL, 10);
}

static inline size_t fuzz_below(size_t limit)
{
	static unsigned state;
	if (state == 0)
		state = (unsigned)strtoul(getenv("JOBFS_FUZZ_SEED") ?: "1", NULL, 10);
	return (size_t)rand_r(&state) % limit;
}

/* Appends up to `most` pieces, each picked from the first `count`. */
static inline void fuzz_assemble(struct buffer *out, const char *const *pieces, size_t count,
                                 size_t most)
{
	buffer_printf(out, "%s", "");
	for (size_t left = fuzz_below(most + 1); left > 0; left--)
		buffer_printf(out, "%s", pieces[fuzz_below(count)]);
}
