/* handle.h - open regular files.
 *
 * A file is sealed into a new blob when it is synced, within a second of a write, and soon after
 * its last writer has closed it. After that close it is also hashed, which finalizes it.
 *
 * Ownership: handle_open() hands you the handle and handle_close() ends it; NULL is fine. A handle
 *            keeps its volume in memory.
 * Locking:   any thread may call, also on one handle at once. Nothing here waits for a commit.
 */
#pragma once

#include <sys/types.h>

#include "fs/store/content/fetch_set.h"
#include "fs/tree/volume.h"

/* How many handles one volume may have open. */
enum {
	HANDLES_MAX = 65536
};

struct handle;

MUST_CHECK int handle_open(struct volume *volume, uint64_t ino, bool writes,
                           struct handle **out_handle, struct error *err);

/* As handle_open(), for a process, whose command becomes the file's author (see writers.h). */
MUST_CHECK int handle_open_for(struct volume *volume, uint64_t ino, bool writes, pid_t pid,
                               struct handle **out_handle, struct error *err);

/* As volume_make() and handle_open_for() for writing, for a regular file that has no name, as with
 * O_TMPFILE. The quotas count it while it is open, and volume_link() can give it a name. */
MUST_CHECK int handle_make_unnamed(struct volume *volume, uint64_t directory,
                                   const struct node_spec *spec, struct stat *out_stat,
                                   struct handle **out_handle, struct error *err);
void handle_close(struct handle *handle);

/* Whether the file was marked incomplete when it was opened. */
bool handle_was_incomplete(const struct handle *handle);

/* Returns the count of bytes read, which is short only at the end. */
MUST_CHECK int handle_read(struct handle *handle, uint64_t offset, void *out, size_t size,
                           struct error *err);

/* As handle_read(), with a steady deadline for fetching bytes that are only in the bucket. With a
 * deadline of 0 such bytes give -EAGAIN. */
MUST_CHECK int handle_read_until(struct handle *handle, uint64_t offset, void *out, size_t size,
                                 int64_t deadline, struct error *err);

/* Completes with `size`, or with an error and nothing written. It may complete before the call
 * returns, so that the writer prepares its next write while this one is cut into chunks. It may
 * also complete much later, which slows the writer while the disk catches up. `data` is borrowed
 * for the call. */
void handle_write(struct handle *handle, uint64_t offset, const void *data, size_t size,
                  struct completion then);

/* Makes a blob of the file as it stands, for volume_snapshot_inode() to find. */
MUST_CHECK int handle_seal(struct handle *handle, struct error *err);

/* Waits until a steady deadline for the file's last writer to close it, and then hashes it. */
MUST_CHECK int handle_finalize(struct handle *handle, int64_t deadline, struct error *err);

/* Gives a name to a complete file that has none. Unlike a name from volume_link(), it is meant to
 * be renamed at once, so it isn't queued as a change and gets no record. */
MUST_CHECK int handle_link(struct handle *handle, uint64_t directory, const char *name,
                           struct error *err);

/* Completes with 0 once the file, and every name in the store, would survive a power cut. */
void handle_sync(struct handle *handle, struct completion then);

/* As handle_sync(), for the names alone. A failure of either is recorded as LIMIT_STORE_ERROR. */
void volume_sync(struct volume *volume, struct completion then);

/* As fallocate(), with its `mode`. The size is checked against the quotas, but no block is
 * reserved, since stored bytes are never overwritten in place. */
MUST_CHECK int handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                               struct error *err);

/* As lseek() with SEEK_HOLE or SEEK_DATA. */
MUST_CHECK int handle_seek(struct handle *handle, uint64_t offset, bool hole, uint64_t *out_offset,
                           struct error *err);

/* Whether the file has holes and a writer, who may have filled them through a mapping. */
bool handle_may_hide_pages(struct handle *handle);

/* As copy_file_range(), by sharing chunks. Returns the count of bytes, which may be short. */
MUST_CHECK int handle_copy(struct handle *from, uint64_t from_offset, struct handle *to,
                           uint64_t to_offset, uint64_t size, struct error *err);
