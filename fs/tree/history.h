/* history.h - a job's checkpoints, and volumes that start from one.
 *
 * A checkpoint is a frozen volume with no rows of its own: it shows those of its job as of an
 * epoch. So it costs only what later commands replace, which is what a history's budget counts.
 *
 * Ownership: history_new() hands you the history, or NULL for no memory, and history_free() ends
 *            it; NULL is fine. It borrows the volume.
 * Locking:   one thread at a time for each history; any for the rest. All may wait for the store.
 */
#pragma once

#include "fs/store/tables/history_rows.h"
#include "fs/tree/attribution.h"

struct history;

struct history *history_new(struct volume *artifacts, uint64_t max_bytes);
void history_free(struct history *history);

/* Makes the volume as it is now checkpoint `number`, as of the next commit. Number 0 is what the
 * job started with, and is needed only if that was anything. Call publisher_flush() just before,
 * unless the number has CHECKPOINT_AT_START. `out_changes` is for the checkpoint that ends a
 * command, and NULL for any other. */
MUST_CHECK int history_add(struct history *history, uint32_t number,
                           struct command_changes *out_changes, struct error *err);

/* Drops the oldest checkpoint if they are over budget, and gives its number. Call it until it
 * returns false, after history_add() and once the volume is frozen. */
bool history_trim(struct history *history, uint32_t *out_number);

/* The volume of a job's checkpoint, from the last commit: 0 for a job that started with nothing.
 * -ENOENT says which there are. */
MUST_CHECK int checkpoint_find(struct tree *tree, int64_t job, uint32_t number, int64_t *out_volume,
                               struct error *err);

/* The same for the checkpoint from which a command's changes are counted. */
MUST_CHECK int checkpoint_find_base(struct tree *tree, int64_t job, uint32_t command,
                                    int64_t *out_volume, struct error *err);

/* A writable volume that starts with the files and artifact records of a checkpoint or of a
 * finished job, and outlives it. -EDQUOT if those are past `quotas`. */
MUST_CHECK int volume_fork(struct tree *tree, int64_t source, struct quotas quotas,
                           struct volume **out_volume, struct error *err);

/* Only the checks of that. */
MUST_CHECK int volume_check_forkable(struct tree *tree, int64_t source, struct quotas quotas,
                                     struct error *err);

/* A checkpoint that is dropped while it is lent lasts until it is given back, which takes NULL. */
MUST_CHECK int volume_acquire(struct tree *tree, int64_t id, struct volume **out_volume,
                              struct error *err);
void volume_release(struct volume **volume);
