/* quota.h - what a volume uses, and which of its limits it ran into.
 *
 * Sizes are logical, so they tell nothing of what others have stored. A file counts once however
 * many names it has, and until its last close. Directories and symbolic links count as files.
 */
#pragma once

#include "fs/tree/tree.h"

enum limit {
	LIMIT_BYTES = 1 << 0,
	LIMIT_FILE_BYTES = 1 << 1,
	LIMIT_FILES = 1 << 2,
	LIMIT_NAMES =
		1 << 3, /* the bytes of all paths and link targets, which grows with `files` */
	LIMIT_STORE = 1 << 4,
};

struct volume_usage {
	struct quotas quotas;
	uint64_t bytes, files;
	unsigned reached; /* of enum limit */
};

struct volume_usage volume_usage(struct volume *volume);

/* Why the store last refused the volume room; 0 if it never has. */
int volume_store_refusal(struct volume *volume, struct error *err);

/* Counts the names of regular files, and of those that were cut off, in a volume that is in
 * memory: one that was created or recovered, and not dropped since. */
void volume_count_artifacts(struct volume *volume, uint64_t *out_all, uint64_t *out_cut);
