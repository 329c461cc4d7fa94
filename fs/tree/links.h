/* links.h - following a job's symbolic links without ever leaving its volume.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/base/path.h"
#include "fs/tree/tree.h"

/* Makes HOME_USER_DIR lead into the volume too, and likewise in its checkpoints and forks. */
void volume_set_home(struct volume *volume);

/* The absolute paths of a volume's root. */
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
 * other leads to where it does in a sandbox if that is in the volume, and otherwise nowhere. */
MUST_CHECK int volume_read_link_outside(struct volume *volume, uint64_t ino,
                                        struct volume_roots roots, struct buffer *out,
                                        struct error *err);

/* Hashes the inode numbers of a directory's ancestors. The hash changes when the directory, or an
 * ancestor, moves to another directory. */
MUST_CHECK int volume_hash_ancestors(struct volume *volume, uint64_t directory, uint32_t *out_hash,
                                     struct error *err);

/* Gives the node at a path, which is relative to the root or absolute in the sandbox. -EXDEV if the
 * path leads out of the volume. Counts no lookup. */
MUST_CHECK int volume_resolve(struct volume *volume, const char *path, uint64_t *out_ino,
                              struct error *err);
