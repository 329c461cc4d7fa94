/* parallel.h - the same work for many items, on a few threads. */
#pragma once

#include "fs/base/error.h"

enum {
	PARALLEL_MAX = 16
};

/* Calls `work` for each index below `count`, on up to `threads` threads including the caller's.
 * After a failure no further call starts, and the first failure is the result. */
MUST_CHECK int parallel_each(size_t count, size_t threads,
                             int (*work)(void *context, size_t index, struct error *err),
                             void *context, struct error *err);
