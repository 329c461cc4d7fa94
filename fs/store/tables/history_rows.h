/* history_rows.h - checkpoints and forks as jobs.db holds them. Reads see the last commit.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/store/tables/tree_rows.h"

enum {
	CHECKPOINTS_MAX = 10000 /* for each job; past it the oldest are dropped */
};

/* Added to a command's number, this is the number of a checkpoint that was taken as the command
 * started, because files had changed since the last. Users can't name such a checkpoint. */
#define CHECKPOINT_AT_START ((uint32_t)1 << 31)

struct checkpoint_row {
	int64_t job;
	uint32_t number;
	uint32_t previous; /* the checkpoint from which its command's changes are counted */
	int64_t volume;    /* 0: it is number 0, and was dropped */
	int64_t root;      /* the volume that shows the job's root, or 0 */
};

/* Adds a volume that shows the volume `source` as of `view->epoch`. It must be committed no later
 * than any row of a later epoch, which would otherwise replace its rows for good. */
void checkpoint_volume_row_put(struct batch *batch, const struct volume_row *view, int64_t source);

void checkpoint_row_put(struct batch *batch, const struct checkpoint_row *checkpoint);
void checkpoint_row_drop(struct batch *batch, int64_t job, uint32_t number);

/* These three return 1 with a row, and 0 if there is none. They find the job's first checkpoint
 * from `number` on, its newest checkpoint, and the checkpoint that has this volume. The first two
 * leave out checkpoints with CHECKPOINT_AT_START. */
MUST_CHECK int checkpoint_row_from(struct store *store, int64_t job, int64_t number,
                                   struct checkpoint_row *out_row, struct error *err);
MUST_CHECK int checkpoint_row_newest(struct store *store, int64_t job,
                                     struct checkpoint_row *out_row, struct error *err);
MUST_CHECK int checkpoint_row_of(struct store *store, int64_t volume,
                                 struct checkpoint_row *out_row, struct error *err);

/* As checkpoint_row_from(), including checkpoints with CHECKPOINT_AT_START. */
MUST_CHECK int checkpoint_row_any_from(struct store *store, int64_t job, int64_t number,
                                       struct checkpoint_row *out_row, struct error *err);

/* The hashes of the paths that belong to a command during which others changed files. They are
 * deleted with its checkpoint. command_paths_get() returns 1 if the command has such a list, which
 * may be empty. */
void command_paths_put(struct batch *batch, int64_t job, uint32_t number,
                       const struct buffer *hashes);
MUST_CHECK int command_paths_get(struct store *store, int64_t job, uint32_t number,
                                 struct buffer *out_hashes, struct error *err);

/* Appends, as int64_t, the blobs that a volume's checkpoints may hold and its files don't. */
MUST_CHECK int history_blobs(struct store *store, int64_t volume, struct buffer *out_blobs,
                             struct error *err);

/* Adds a volume that starts with what `source` shows, at once. It is durable with the next commit,
 * which can be the first to name it. It waits. */
MUST_CHECK int fork_row_put_now(struct store *store, const struct volume_row *fork, int64_t source,
                                struct error *err);
