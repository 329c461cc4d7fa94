/* ending.h - how a volume stops being written, and which of its files that cuts off.
 *
 * Locking: one thread at a time for each volume, and none that serves requests, as these wait.
 */
#pragma once

#include "fs/tree/tree.h"

bool volume_has_writers(struct volume *volume);

/* Marks as cut off each file that is open for writing, now or later. */
void volume_cut_off(struct volume *volume);

/* Notes which files are open for writing, and later marks those as cut off after all. */
void volume_note_writers(struct volume *volume);
void volume_cut_noted(struct volume *volume);

/* Waits for the handles of dead processes to be closed, but not for those of live ones. */
void volume_await_writers(struct volume *volume);

/* Makes the volume read-only, cutting off any writer that is left, and hashes every file. The next
 * commit holds the result. Appends to `out_changed` the inode number (uint64_t) of each node whose
 * attributes look different now. After a failure the volume is frozen too. */
MUST_CHECK int volume_freeze(struct volume *volume, struct buffer *out_changed, struct error *err);

/* The same for a volume that was writable when a daemon died. A space stays writable, and its
 * files are hashed in the background. */
MUST_CHECK int volume_recover(struct volume *volume, struct error *err);

/* Has the next commit hold all that was written so far, and changes nothing else. Any number of
 * threads may call this one. */
MUST_CHECK int volume_seal(struct volume *volume, struct error *err);
