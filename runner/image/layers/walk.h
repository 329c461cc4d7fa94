/* walk.h - walking two merged trees side by side, for this folder only.
 *
 * What both trees take from the same layer is skipped unread. So the walk costs what the upper
 * layers hold, and a walk beside a zeroed node visits everything.
 *
 * Locking: any thread may call that is free to wait. The visitor is called with no lock held.
 */
#pragma once

#include "fs/base/map.h"
#include "runner/image/layers/merged.h"

struct walk_item {
	const char *path, *name;                  /* Both are "" for the top. */
	size_t depth;                             /* 0 for the top. */
	const struct merged_node *before, *after; /* One may be zeroed. */
};

enum {
	WALK_SKIP = 1 /* A visitor's result: don't visit what lies below this path. */
};

typedef int walk_visitor(void *context, const struct walk_item *item, struct error *err);

/* Visits the top and each path that isn't the same node in both trees: a directory before its
 * entries, and those in the order of their names' bytes. */
MUST_CHECK int merged_walk(const struct merged_node *before, const struct merged_node *after,
                           walk_visitor *visit, void *context, struct error *err);

/* The files with several names that a walk has met, each with a value. A zeroed map is empty; end
 * it with map_drain(map, map_free_link). */

/* Returns the value that was added for the node, or NULL. */
const void *hard_links_find(const struct map *links, const struct merged_node *node);
/* Keeps a copy of the value, if the node has other names. */
MUST_CHECK int hard_links_add(struct map *links, const struct merged_node *node, const void *value,
                              size_t size, struct error *err);
