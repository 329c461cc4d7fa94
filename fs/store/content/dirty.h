/* dirty.h - bytes that were written to a file and aren't chunks yet.
 *
 * They form ranges, kept in order, that neither overlap nor touch. A zeroed set is empty.
 * One thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"

struct dirty_range {
	uint64_t start;
	struct buffer bytes;
};

struct dirty {
	struct buffer ranges;
	size_t bytes;
};

static inline size_t dirty_count(const struct dirty *dirty)
{
	return BUFFER_COUNT(&dirty->ranges, struct dirty_range);
}

static inline struct dirty_range *dirty_range_at(const struct dirty *dirty, size_t at)
{
	return &BUFFER_ITEMS(&dirty->ranges, struct dirty_range)[at];
}

/* Returns false, with nothing changed, for no memory. */
MUST_CHECK bool dirty_write(struct dirty *dirty, uint64_t offset, const void *data, size_t size);

/* Copies whatever is dirty within [offset, offset + size) to its place in `out`. */
void dirty_overlay(const struct dirty *dirty, uint64_t offset, void *out, size_t size);

/* Drops the first `size` bytes of a range. Returns whether any of it is left. */
bool dirty_consume(struct dirty *dirty, size_t at, size_t size);

/* Drops every byte from the offset `size` on. */
void dirty_truncate(struct dirty *dirty, uint64_t size);
