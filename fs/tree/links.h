/* links.h - following a job's symbolic links without ever leaving its volume.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/base/path.h"
#include "fs/tree/tree.h"

/* Makes a second path lead into a job's artifacts, and likewise in their checkpoints and forks. It
 * is canonical, has at most ARTIFACTS_DIR_BYTES_MAX bytes, and is neither "/" nor within
 * ARTIFACTS_PATH. NULL is none. Call it before another thread has the volume. */
void volume_set_artifacts_dir(struct volume *volume, const char *path);
const char *volume_artifacts_dir(const struct volume *volume); /* It lasts as the volume does. */

/* The absolute paths of volume_top(). For a root layer, `inside` is "/". */
struct volume_roots {
	const char *inside;  /* In a sandbox, and so in the links that a job makes. */
	const char *outside; /* For the reader. */
};

/* Gives the target as it was written. */
MUST_CHECK int volume_read_link(struct volume *volume, uint64_t ino, struct buffer *out,
                                struct error *err);

/* Whether every reader is given the target as it was written, wherever the link is moved. */
bool volume_link_is_plain(struct volume *volume, uint64_t ino);

/* Gives a target for a reader outside the sandboxes. A link that the host made is unchanged. Any
 * other leads to where it does in a sandbox if that is in the volume, and otherwise nowhere.
 * `is_stale` says that the reader may have the link's directory at a place that it has left. */
MUST_CHECK int volume_read_link_outside(struct volume *volume, uint64_t ino,
                                        struct volume_roots roots, bool is_stale,
                                        struct buffer *out, struct error *err);

/* Hashes the inode numbers of a directory's ancestors. The hash changes when the directory, or an
 * ancestor, moves to another directory. */
MUST_CHECK int volume_hash_ancestors(struct volume *volume, uint64_t directory, uint32_t *out_hash,
                                     struct error *err);

/* Gives the node at a path, which is relative to the root or absolute in the sandbox. -EXDEV if the
 * path leads out of the volume. Counts no lookup. */
MUST_CHECK int volume_resolve(struct volume *volume, const char *path, uint64_t *out_ino,
                              struct error *err);
