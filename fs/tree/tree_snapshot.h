/* tree_snapshot.h - all that a volume held at one moment, readable whatever happens to it later.
 *
 * Ownership: tree_snapshot_take() hands you the snapshot and tree_snapshot_free() ends it; NULL is
 *            fine. Items and contents must not outlive it.
 * Locking:   one thread at a time. The calls may wait.
 */
#pragma once

#include <sys/stat.h>

#include "fs/store/content/content.h"
#include "fs/tree/tree.h"

struct tree_snapshot;

/* A directory, a regular file or a symbolic link. */
struct tree_snapshot_item {
	char *path;   /* The exact bytes, relative to volume_top(). */
	uint64_t ino; /* The same for each name of a file. */
	mode_t mode;  /* As it was set, even in a frozen volume. */
	uint32_t nlink;
	int64_t atime, mtime;
	uint64_t size; /* This and the next two are for a regular file. */
	int64_t blob;
	bool incomplete;
	char *target; /* A link's target. */
};

enum link_targets {
	LINKS_FOR_COPY, /* Relative and within the tree, or else leading nowhere. */
	LINKS_AS_WRITTEN,
};

MUST_CHECK int tree_snapshot_take(struct volume *volume, enum link_targets targets,
                                  struct tree_snapshot **out_snapshot, struct error *err);
/* As tree_snapshot_take(), for just these paths, each with its NUL. NULL means all. */
MUST_CHECK int tree_snapshot_take_paths(struct volume *volume, enum link_targets targets,
                                        const struct buffer *paths,
                                        struct tree_snapshot **out_snapshot, struct error *err);
void tree_snapshot_free(struct tree_snapshot *snapshot);

/* A directory comes before what it holds. The root isn't an item. */
size_t tree_snapshot_count(const struct tree_snapshot *snapshot);
const struct tree_snapshot_item *tree_snapshot_at(const struct tree_snapshot *snapshot,
                                                  size_t index);

/* Gives the content of a regular file. The caller closes it. */
MUST_CHECK int tree_snapshot_open(struct tree_snapshot *snapshot,
                                  const struct tree_snapshot_item *item,
                                  struct content **out_content, struct error *err);
