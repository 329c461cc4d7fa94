/* internal.h - the parts of a store, for this folder only.
 *
 * New content passes through them in this order:
 *
 *   content -> chunk, blob -> staging -> packer -> packs/<n>.db       (large chunks only)
 *                                    \-> committer -> jobs.db -> reap -> collector
 *
 * 1. A pack commits before the rows that point into it, and a list no earlier than what it names.
 * 2. A staged object stays readable in memory until its row is committed, so readers look in
 *    staging first and in jobs.db second.
 * 3. All that memory refers to is reachable from a committed inode or from a pinned id.
 * 4. A row is deleted only when no row refers to it and its id isn't pinned.
 * 5. Only the committer's thread writes jobs.db, and only who has the packer's turn writes packs.
 * 6. A pack is removed only when no row points into it, and none can come to.
 */
#pragma once

#include "fs/store/store.h"

struct store {
	int dir_fd;
	char *db_path;
	struct db *writer;
	struct workbenches *workbenches;
	struct room *room;
	struct packs *packs;
	struct pin_table *pins;
	struct staging *staging;
	struct chunk_cache *cache;
	struct packer *packer;
	struct committer *committer;
	struct collector *collector;
	struct remote *remote; /* NULL unless it has a bucket */

	_Atomic int64_t restored_upto; /* as in the table `instance` */
};
