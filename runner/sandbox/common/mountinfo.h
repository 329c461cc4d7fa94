/* mountinfo.h - this process's mounts, learned without touching any of them.
 *
 * Ownership: start a table zeroed, and end it with mountinfo_free(), which ends its strings too.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"

struct mount_record {
	uint64_t id, parent;
	unsigned major, minor; /* the file system's device */
	const char *root;      /* the directory of the file system that the mount shows */
	const char *point;
	const char *flags; /* the mount's options */
	const char *type;
	const char *options; /* the file system's, not the mount's */
};

struct mountinfo {
	struct buffer text;
	struct buffer records; /* of struct mount_record; each follows the mount that it covers */
};

MUST_CHECK int mountinfo_read(struct mountinfo *table, struct error *err);
void mountinfo_free(struct mountinfo *table);

/* The mount on which a canonical path lies; NULL if none is listed, as in a chroot. */
const struct mount_record *mountinfo_find(const struct mountinfo *table, const char *path);

/* The mount with that STATX_MNT_ID; NULL if none is listed. */
const struct mount_record *mountinfo_find_id(const struct mountinfo *table, uint64_t id);

/* Whether `flag`, such as "noexec", is among the mount's own options. */
bool mountinfo_has_flag(const struct mount_record *record, const char *flag);

#define AUTO_MOUNTINFO CLEANUP(mountinfo_free)
#define MOUNTINFO_EACH(record, table)                                                              \
	BUFFER_EACH (const struct mount_record, record, &(table)->records)
