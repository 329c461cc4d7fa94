/* links.h - following a job's symbolic links without ever leaving its volume.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/tree/tree.h"

/* Where a sandbox has its volume, and so what its absolute links start with. */
#define VOLUME_IN_SANDBOX "artifacts"

/* Gives the target as it was written. */
MUST_CHECK int volume_read_link(struct volume *volume, uint64_t ino, struct buffer *out,
                                struct error *err);

/* Gives a target for a reader outside the sandbox, who has the volume at the absolute path
 * `root`. It leads where the link does in the sandbox if that is in the volume, and else nowhere.
 */
MUST_CHECK int volume_read_link_outside(struct volume *volume, uint64_t ino, const char *root,
                                        struct buffer *out, struct error *err);

/* The node at a path, which is relative to the root or as the sandbox would name it. -EXDEV if it
 * leads out of the volume. Counts no lookup. */
MUST_CHECK int volume_resolve(struct volume *volume, const char *path, uint64_t *out_ino,
                              struct error *err);
