/* freeze.h - bringing a volume's files to rest, at the end of a command or of its life.
 *
 * Locking: one thread at a time for each volume, and none that serves requests, as these wait.
 */
#pragma once

#include "fs/tree/tree.h"

/* Makes the volume read-only, cutting off any writer that is left, and hashes every file. The next
 * commit holds the result. Appends to `out_changed` the inode number (uint64_t) of each node whose
 * attributes look different now. After a failure the volume is frozen too. */
MUST_CHECK int volume_freeze(struct volume *volume, struct buffer *out_changed, struct error *err);

/* The same for a volume that was writable when a daemon died. A space stays writable, and its
 * files are hashed in the background. */
MUST_CHECK int volume_recover(struct volume *volume, struct error *err);

/* The same for one whose records and totals can be trusted. It reads only the files that were
 * open. */
MUST_CHECK int volume_recover_files(struct volume *volume, struct error *err);

/* Has the next commit hold all that was written so far, and changes nothing else. Any number of
 * threads may call this one. */
MUST_CHECK int volume_seal(struct volume *volume, struct error *err);

/* The same, and also hashes each file that is closed now. */
MUST_CHECK int volume_finalize_files(struct volume *volume, struct error *err);
