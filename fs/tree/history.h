/* history.h - a job's checkpoints, and volumes that start from one.
 *
 * An epoch is the time between two checkpoints. A checkpoint is a frozen volume with no rows of its
 * own: it shows its job's rows as of an epoch. So it costs only what later commands replace, and
 * that is what a history's budget counts.
 *
 * Ownership: history_new() hands you the history, or NULL for no memory, and history_free() ends
 *            it; NULL is fine. It borrows the volume.
 * Locking:   one thread at a time for each history. Any thread may make the calls that take no
 *            history. All calls may wait for the store.
 */
#pragma once

#include "fs/store/tables/history_rows.h"
#include "fs/tree/attribution.h"

struct history;

struct history *history_new(struct volume *artifacts, uint64_t max_bytes);
void history_free(struct history *history);

/* Saves the volume's current state as checkpoint `number`, as of the next commit. Number 0 is what
 * the job started with, and is needed only if it started with files. Call publisher_flush() just
 * before, unless the number has CHECKPOINT_AT_START. Pass `out_changes` for a checkpoint that ends
 * a command, and NULL for any other. */
MUST_CHECK int history_add(struct history *history, uint32_t number,
                           struct command_changes *out_changes, struct error *err);

/* Drops the oldest checkpoint if the history is over budget, and gives its number. Call this until
 * it returns false, after each history_add() and once the volume is frozen. */
bool history_trim(struct history *history, uint32_t *out_number);

/* Gives the volume of a job's checkpoint, from the last commit. That is 0 for checkpoint 0 of a job
 * that started with nothing. The text of -ENOENT says which checkpoints exist. */
MUST_CHECK int checkpoint_find(struct tree *tree, int64_t job, uint32_t number, int64_t *out_volume,
                               struct error *err);

/* As checkpoint_find(), for the checkpoint from which a command's changes are counted. */
MUST_CHECK int checkpoint_find_base(struct tree *tree, int64_t job, uint32_t command,
                                    int64_t *out_volume, struct error *err);

/* Makes a writable volume that starts with the files and artifact records of a checkpoint or of a
 * finished job, and outlives its source. -EDQUOT if the files exceed `quotas`. */
MUST_CHECK int volume_fork(struct tree *tree, int64_t source, struct quotas quotas,
                           struct volume **out_volume, struct error *err);

/* Makes the checks of volume_fork(), and nothing else. */
MUST_CHECK int volume_check_forkable(struct tree *tree, int64_t source, struct quotas quotas,
                                     struct error *err);

/* As volume_get(), but if the volume is a checkpoint that gets dropped, it lasts until
 * volume_release(). That call takes NULL. */
MUST_CHECK int volume_acquire(struct tree *tree, int64_t id, struct volume **out_volume,
                              struct error *err);
void volume_release(struct volume **volume);
