/* merged.h - finding names and paths in layers by overlayfs's rules, for this folder only.
 *
 * The highest layer that has a name decides what it is. A whiteout there hides the name. A
 * directory also shows the directories of that name below it, down to an opaque one, or to a layer
 * where the name is anything else.
 *
 * Ownership: a merged root holds its volumes until merged_root_close(), which takes a zeroed one.
 *            Nodes borrow them.
 * Locking:   any thread may call that is free to wait.
 */
#pragma once

#include <limits.h>

#include "runner/image/layers/stack.h"

enum {
	/* A commit puts a root and artifacts on an image's layers, before it merges some. */
	MERGED_PARTS_MAX = IMAGE_LAYERS_MAX + 2
};

struct merged_part {
	struct volume *volume;
	uint64_t ino;
};

/* What a path is. A zeroed node is a path that doesn't exist. */
struct merged_node {
	size_t count;                               /* Only a directory has more than one part. */
	struct merged_part parts[MERGED_PARTS_MAX]; /* The highest first. */
	struct stat stat;                           /* Of the highest. */
};

static inline bool merged_is_directory(const struct merged_node *node)
{
	return S_ISDIR(node->stat.st_mode);
}

static inline bool merged_part_equal(struct merged_part a, struct merged_part b)
{
	return a.volume == b.volume && a.ino == b.ino;
}

/* Whether a call on a volume failed only because a running job has just removed the node. */
bool merged_part_is_gone(struct merged_part part, int rc);

/* The stack's `root` may also be a job's artifacts, with no layers below. */
MUST_CHECK int merged_root_open(const struct layer_stack *stack, struct merged_node *out_root,
                                struct error *err);
void merged_root_close(struct merged_node *root);

#define AUTO_MERGED_ROOT CLEANUP(merged_root_close)

/* Gives a zeroed node if there is no such name, or if `directory` is no directory. */
MUST_CHECK int merged_lookup(const struct merged_node *directory, const char *name,
                             struct merged_node *out_node, struct error *err);

struct merged_step {
	char name[NAME_MAX + 1];
	struct merged_node node;
};

/* Follows a path, and the links in it, without leaving the root. `out_steps` gets a struct
 * merged_step for the root, with the name "", and for each component of the result. With
 * `may_be_missing`, the last steps may have zeroed nodes. */
MUST_CHECK int merged_resolve(const struct merged_node *root, const char *path, bool may_be_missing,
                              struct buffer *out_steps, struct error *err);

/* The node at which the steps end. */
static inline const struct merged_node *merged_last_step(const struct buffer *steps)
{
	return &BUFFER_ITEMS(steps, struct merged_step)[BUFFER_COUNT(steps, struct merged_step) - 1]
	                .node;
}
