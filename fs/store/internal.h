/* internal.h - the parts of a store, for this folder and fs/bucket only.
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
 * 5. Only the committer's thread writes jobs.db, and packs are written only under the packer's
 *    append lock.
 * 6. A pack is removed only when no row points into it, and none can come to.
 */
#pragma once

#include "fs/store/db.h"
#include "fs/store/store.h"

struct store {
	int dir_fd;
	char *db_path;
	struct db *writer;
	struct reader_pool *reader_pool;
	struct capacity *capacity;
	struct packs *packs;
	struct pin_table *pins;
	struct staging *staging;
	struct chunk_cache *cache;
	struct packer *packer;
	struct committer *committer;
	struct collector *collector;
	const struct fetcher *fetcher; /* NULL unless the store has a bucket */

	_Atomic int64_t restored_upto; /* as in the table `instance` */
};

/* Opens jobs.db for writing, and creates or migrates its tables. A file that isn't ours or has a
 * newer format is refused, and left exactly as it is. */
MUST_CHECK int schema_open(const char *path, struct db **out_db, struct error *err);

/* Makes the checks of schema_open() that the file's header allows. Don't call it while this process
 * has the file open: closing any descriptor of a file drops the process's locks on it. */
MUST_CHECK int schema_check(const char *path, struct error *err);

/* Telling a copy of a store, such as a restored backup, from the store itself.
 *
 * jobs.db records the birth time of the empty file `instance`, which no copy can preserve. That
 * file is replaced at every start and after every backup, so an older jobs.db that is put back into
 * the same directory doesn't match it either. maintenance.h says what follows for a copy's jobs.
 */

/* Sets the store's `restored_upto`, and renews the file. Call it before the committer starts. */
MUST_CHECK int instance_open(struct store *store, struct error *err);

/* Replaces the file and records the new one. `context` is the store. A failure or a crash leaves
 * the store with the identity that it had. */
db_work instance_renew;
