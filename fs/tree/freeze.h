/* freeze.h - sealing and hashing a volume's files: when a command or a job ends, or after a crash.
 *
 * Locking: one thread at a time for each volume. These calls wait, so no FUSE thread may make them.
 */
#pragma once

#include "fs/tree/tree.h"

/* Makes the volume read-only, marks the files that still have a writer as incomplete, and hashes
 * every file. The next commit holds the result. Appends to `out_changed` the inode number
 * (uint64_t) of each node whose visible attributes have changed. The volume is frozen even after a
 * failure. */
MUST_CHECK int volume_freeze(struct volume *volume, struct buffer *out_changed, struct error *err);

/* As volume_freeze(), for a volume that was writable when a daemon died. A space stays writable,
 * and its files are hashed in the background. */
MUST_CHECK int volume_recover(struct volume *volume, struct error *err);

/* As volume_recover(), for a volume whose records and totals can be trusted. It reads only the
 * files that were open. */
MUST_CHECK int volume_recover_files(struct volume *volume, struct error *err);

/* Makes the next commit hold all that was written so far, and changes nothing else. Any number of
 * threads may call this at once. */
MUST_CHECK int volume_seal(struct volume *volume, struct error *err);

/* As volume_seal(), and also hashes each file that is closed. */
MUST_CHECK int volume_finalize_files(struct volume *volume, struct error *err);
