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
	LIMIT_NAMES = 1 << 3, /* Names, link targets and xattrs. Grows with the quota of files. */
	LIMIT_STORE = 1 << 4,
	/* Not a quota: a full or failing disk refused a write or a sync. */
	LIMIT_STORE_ERROR = 1 << 5,
};

struct volume_usage {
	struct quotas quotas;
	uint64_t bytes, files;
	uint64_t bytes_written; /* By all writes since the volume was created. */
	/* How many names regular files have, and how many of those belong to incomplete files. */
	uint64_t file_names, incomplete_names;
	unsigned limits_reached; /* A mask of enum quota_limit. */
	uint64_t limit_hits;     /* How many calls were refused. */
	enum quota_limit last;   /* The limit that refused the latest of them. */
};

struct volume_usage volume_usage(struct volume *volume);

/* Gives the store's latest refusal of this volume's writes, as an error. 0 if it never refused. */
int volume_last_store_error(struct volume *volume, struct error *err);

/* For a space, whose quotas follow the current settings. */
void volume_set_quotas(struct volume *volume, struct quotas quotas);

/* The quotas of a job's root with this `root_bytes`: a file for each 16 KiB, and at least 10,000.
 * Whiteouts are never refused, so that a job can delete files from a full root. */
struct quotas quotas_of_root(uint64_t bytes);
