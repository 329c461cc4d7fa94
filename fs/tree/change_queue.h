/* change_queue.h - the queue of a job's paths and inodes whose records may be out of date.
 *
 * A change waits a moment before it is due, so that a file which is renamed into place, or removed
 * at once, is examined only where it ends up.
 *
 * Locking: one thread, the reader, takes changes and marks them published. Any thread may make the
 * other calls.
 */
#pragma once

#include <sys/stat.h>

#include "fs/tree/tree.h"

/* Between these two calls the queue has a reader. Closing ends every wait for a change, or for its
 * publication. */
void change_queue_open(struct volume *volume);
void change_queue_close(struct volume *volume);

/* Changes that were taken from the queue together. Start it zeroed. */
/* Its epoch can't end until the batch is published. */
struct change_batch {
	struct volume_row volume;
	struct buffer paths;     /* New paths of files and links, each with its NUL. */
	struct buffer inos;      /* Files and links that have changed, moved or gone (uint64_t). */
	bool everything;         /* Any other record may be wrong too. */
	uint64_t paths_examined; /* The reader sets this to the number of paths that it examined. */
	uint64_t cost;           /* The batch's share of the queue's pending bytes. */
	uint64_t count;          /* How many changes were ever queued, up to this batch's last. */
};

/* Waits for changes that are due, and takes a few hundred. False once the queue is closed. */
bool change_queue_take(struct volume *volume, struct change_batch *out_batch);

/* Call this once the batch's records are submitted. `replaced_bytes` is the size of the records of
 * earlier epochs that they replaced. Frees the batch. */
void change_queue_mark_published(struct volume *volume, struct change_batch *batch,
                                 uint64_t replaced_bytes);

/* Records that are yet to be made aren't counted against the store's capacity, so they must stay
 * few. If there are too many, this returns true, and calls `then` once some more have been made. */
bool change_queue_throttle(struct volume *volume, struct completion then);

/* Queues every path. */
void change_queue_add_all(struct volume *volume);

/* Waits, until a steady deadline, for the next commit to hold the records of all changes so far.
 * With `force` the reader gets a batch even if nothing has changed. */
void volume_wait_published(struct volume *volume, bool force, int64_t deadline);

/* The state of a file at one moment. */
struct file_snapshot {
	uint64_t ino;
	mode_t mode; /* 0 if there is nothing at the path. */
	uint64_t size, allocated;
	bool finalized, incomplete;
	int64_t tenant, blob, author, changed_at;
	struct buffer target; /* A link's target. */
	struct buffer pins;   /* Keeps `blob` from being collected. */
	struct store *store;
};

/* Each takes a zeroed snapshot. A path is clean and relative to volume_top(), and no link is
 * followed. */
MUST_CHECK int volume_snapshot_path(struct volume *volume, const char *path,
                                    struct file_snapshot *out_snapshot, struct error *err);
MUST_CHECK int volume_snapshot_inode(struct volume *volume, uint64_t ino,
                                     struct file_snapshot *out_snapshot, struct error *err);
void file_snapshot_free(struct file_snapshot *snapshot);

#define AUTO_FILE_SNAPSHOT CLEANUP(file_snapshot_free)

/* Whether the root has this name in memory. If the root isn't loaded, nothing in it has changed. */
bool volume_root_has_cached_name(struct volume *volume, const char *name);
