/* history.h - a job's checkpoints, and volumes that start from one.
 *
 * An epoch is the time between two checkpoints. A checkpoint is a frozen volume with no rows of its
 * own: it shows its job's rows as of an epoch. So it costs only what later commands replace, and
 * that is what a history's budget counts. If the job has a root, each checkpoint has a second such
 * volume, for the root as of the same moment.
 *
 * Ownership: history_new() hands you the history, or NULL for no memory, and history_free() ends
 *            it; NULL is fine. It borrows the volumes.
 * Locking:   one thread at a time for each history. Any thread may make the calls that take no
 *            history. All calls may wait for the store.
 */
#pragma once

#include "fs/store/tables/history_rows.h"
#include "fs/tree/attribution.h"

struct history;

/* `root` is NULL for a job that has none. */
struct history *history_new(struct volume *artifacts, struct volume *root, uint64_t max_bytes);
void history_free(struct history *history);

/* Saves the volumes' current state as checkpoint `number`, as of the next commit. Number 0 is what
 * the job started with, and is needed only if it started with files. Just before, call
 * publisher_flush() and, for the root, volume_finalize_files(); if the number has
 * CHECKPOINT_AT_START, volume_seal() of each is enough. Pass `out_changes` for a checkpoint that
 * ends a command, and NULL for any other. */
MUST_CHECK int history_add(struct history *history, uint32_t number,
                           struct command_changes *out_changes, struct error *err);

/* Drops the oldest checkpoint if the history is over budget, and gives its number. Call this until
 * it returns false, after each history_add() and once the volumes are frozen. */
bool history_trim(struct history *history, uint32_t *out_number);

struct checkpoint_volumes {
	int64_t artifacts;
	int64_t root; /* 0 if the job has none. */
};

/* Gives the volumes of a job's checkpoint, from the last commit. Both are 0 for checkpoint 0 of a
 * job that started with nothing. The text of -ENOENT says which checkpoints exist. */
MUST_CHECK int checkpoint_find(struct tree *tree, int64_t job, uint32_t number,
                               struct checkpoint_volumes *out_volumes, struct error *err);

/* As checkpoint_find(), for the checkpoint from which a command's changes are counted. */
MUST_CHECK int checkpoint_find_base(struct tree *tree, int64_t job, uint32_t command,
                                    struct checkpoint_volumes *out_volumes, struct error *err);

/* Makes a writable volume that starts with the files and artifact records of a checkpoint or of a
 * finished job, and outlives its source. The fork of a root, or of its checkpoint, is a root.
 * -EDQUOT if the files exceed `quotas`. */
MUST_CHECK int volume_fork(struct tree *tree, int64_t source, struct quotas quotas,
                           struct volume **out_volume, struct error *err);

/* As volume_fork(), from a frozen root layer to a layer for an image, with no quotas. It is
 * writable as a new layer is (see volume_create()). The cost doesn't depend on the source's size.
 */
MUST_CHECK int volume_fork_layer(struct tree *tree, int64_t source, struct volume **out_volume,
                                 struct error *err);

/* For artifacts that were just forked: gives to JOB_OWNER what any SANDBOX_OWNER() has or, with
 * `only_root`, what SANDBOX_OWNER(0) has. Groups change alike. */
MUST_CHECK int volume_reset_owners(struct volume *artifacts, bool only_root, struct error *err);

/* Makes the checks of volume_fork(), and nothing else. */
MUST_CHECK int volume_check_forkable(struct tree *tree, int64_t source, struct quotas quotas,
                                     struct error *err);

/* As volume_get(), but if the volume is a checkpoint that gets dropped, it lasts until
 * volume_release(). That call takes NULL. */
MUST_CHECK int volume_acquire(struct tree *tree, int64_t id, struct volume **out_volume,
                              struct error *err);
void volume_release(struct volume **volume);
