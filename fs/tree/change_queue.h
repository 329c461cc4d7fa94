/* change_queue.h - which of a job's paths may no longer be as their records say.
 *
 * News wait a moment before they are due, so that a file which is renamed into place, or removed at
 * once, is looked at only where it ends up.
 *
 * Locking: one thread reads a volume's news. Any thread may make the other calls.
 */
#pragma once

#include <sys/stat.h>

#include "fs/tree/tree.h"

/* Between these two the volume has a reader. The second ends every wait for news, or for them to
 * be published. */
void change_queue_open(struct volume *volume);
void change_queue_close(struct volume *volume);

/* Start it zeroed. */
struct change_batch {
	struct volume_row volume; /* whose epoch stays until the bulletin is published */
	struct buffer paths;      /* of files and links that are new there, each with its NUL */
	struct buffer inos;       /* of those that have changed, moved or gone (uint64_t) */
	bool everything;          /* any other record may be wrong too */
	uint64_t paths_examined;  /* for the reader to set: how many paths it turned into */
	uint64_t cost;
	uint64_t count; /* of all news up to its last */
};

/* Waits for news that are due, and takes a few hundred. False once they have ended. */
bool change_queue_take(struct volume *volume, struct change_batch *out_batch);

/* Says that its records were submitted, and what they replaced of earlier epochs. Frees it. */
void change_queue_mark_published(struct volume *volume, struct change_batch *change_batch,
                                 uint64_t replaced_bytes);

/* Records that are still to be made aren't counted against the store's room, so they must stay few.
 * If they aren't, this returns true, and completes once some more are made. */
bool change_queue_throttle(struct volume *volume, struct completion then);

/* Makes every path news. */
void change_queue_add_all(struct volume *volume);

/* Waits, until a steady deadline, for the next commit to hold the records of all changes so far.
 * With `prod` the reader gets a bulletin even if there are none. */
void volume_wait_published(struct volume *volume, bool prod, int64_t deadline);

/* What is at a path now. */
struct file_snapshot {
	uint64_t ino;
	mode_t mode; /* 0 for nothing */
	uint64_t size;
	bool finalized, incomplete;
	int64_t tenant, blob, author, changed_at;
	struct buffer target; /* of a link */
	struct buffer pins;   /* of `blob` */
	struct store *store;
};

/* Each starts with a zeroed sighting. A path is relative and clean, and no link is followed. */
MUST_CHECK int volume_snapshot_path(struct volume *volume, const char *path,
                                    struct file_snapshot *out_snapshot, struct error *err);
MUST_CHECK int volume_snapshot_inode(struct volume *volume, uint64_t ino,
                                     struct file_snapshot *out_snapshot, struct error *err);
void file_snapshot_free(struct file_snapshot *snapshot);

#define AUTO_FILE_SNAPSHOT CLEANUP(file_snapshot_free)

/* Whether the root has this name, as far as it was read. Nothing in an unread root has changed. */
bool volume_root_has_cached_name(struct volume *volume, const char *name);
