/* copy.h - copying from merged trees into a volume, for this folder only.
 *
 * A file shares its source's content, unless that is another tenant's.
 *
 * Locking: one thread at a time for each target. The calls may wait for the store.
 */
#pragma once

#include "runner/image/layers/merged.h"

struct copy_target {
	struct volume *volume;
	/* May change the mode and owner that a copy gets. NULL keeps them. */
	void (*adjust)(const void *context, struct stat *stat);
	const void *context;
};

/* Fills the empty directory `directory` so that, as a layer above `before`, it shows what `after`
 * holds. The directory's own attributes are left to the caller. */
MUST_CHECK int copy_difference(const struct copy_target *target, uint64_t directory,
                               const struct merged_node *before, const struct merged_node *after,
                               struct error *err);

/* Gives the node `ino` the mode, owner, times and extended attributes of `node`. */
MUST_CHECK int copy_attributes(const struct copy_target *target, uint64_t ino,
                               const struct merged_node *node, struct error *err);
