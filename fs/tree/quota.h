/* quota.h - what a volume uses, and which of its limits it ran into.
 *
 * Sizes are logical, so they tell nothing of what others have stored. A file counts once however
 * many names it has, and until its last close. Directories and symbolic links count as files.
 */
#pragma once

#include "fs/tree/tree.h"

enum quota_limit {
	LIMIT_BYTES = 1 << 0,
	LIMIT_FILE_BYTES = 1 << 1,
	LIMIT_FILES = 1 << 2,
	LIMIT_NAMES = 1 << 3, /* for names, link targets and xattrs; it grows with `files` */
	LIMIT_STORE = 1 << 4,
	LIMIT_STORE_ERROR = 1 << 5, /* no quota: a full or failing disk refused a write or a sync */
};

struct volume_usage {
	struct quotas quotas;
	uint64_t bytes, files;
	uint64_t bytes_written; /* by all writes since it was created */
	/* The names of regular files, and of those that were cut off. */
	uint64_t file_names, incomplete_names;
	unsigned limits_reached; /* of enum limit */
	uint64_t limit_hits;
	enum quota_limit last; /* to refuse */
};

struct volume_usage volume_usage(struct volume *volume);

/* Why the store last refused the volume room; 0 if it never has. */
int volume_store_refusal(struct volume *volume, struct error *err);

/* For a space, whose quotas are the settings' of the day. */
void volume_set_quotas(struct volume *volume, struct quotas quotas);
