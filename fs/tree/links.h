/* links.h - following a job's symbolic links without ever leaving its volume.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/base/path.h"
#include "fs/tree/tree.h"

/* From now on, and in its checkpoints and forks, HOME_USER_DIR leads into the volume too. */
void volume_make_home(struct volume *volume);

/* The absolute paths of a volume's root. */
struct volume_roots {
	const char *inside;  /* in a sandbox, and so in the links that a job makes */
	const char *outside; /* for the reader */
};

/* Gives the target as it was written. */
MUST_CHECK int volume_read_link(struct volume *volume, uint64_t ino, struct buffer *out,
                                struct error *err);

/* Whether every reader is given the target as it was written, wherever the link is moved. */
bool volume_link_is_plain(struct volume *volume, uint64_t ino);

/* Gives a target for a reader outside the sandboxes. Unless the link is the host's own, it leads
 * where the link does in a sandbox if that is in the volume, and else nowhere. */
MUST_CHECK int volume_read_link_outside(struct volume *volume, uint64_t ino,
                                        struct volume_roots roots, struct buffer *out,
                                        struct error *err);

/* A hash of the inode numbers of the directories above one. It changes when that one, or any of
 * those, moves to another directory. */
MUST_CHECK int volume_hash_ancestors(struct volume *volume, uint64_t directory, uint32_t *out_hash,
                                     struct error *err);

/* The node at a path, which is relative to the root or as the sandbox would name it. -EXDEV if it
 * leads out of the volume. Counts no lookup. */
MUST_CHECK int volume_resolve(struct volume *volume, const char *path, uint64_t *out_ino,
                              struct error *err);
