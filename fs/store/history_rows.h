/* history_rows.h - checkpoints and forks as jobs.db holds them. Reads see the last commit.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/store/tree_rows.h"

enum {
	CHECKPOINTS_MAX = 10000 /* of a job; past it the oldest go */
};

struct checkpoint_row {
	int64_t job;
	uint32_t number, previous;
	int64_t volume; /* 0: it is number 0, and was dropped */
};

/* Adds a volume that shows the job's as of `view->epoch`. It must be committed no later than any
 * row of a later epoch, which would otherwise replace its rows for good. */
void view_row_put(struct batch *batch, const struct volume_row *view, int64_t job);

void checkpoint_row_put(struct batch *batch, const struct checkpoint_row *checkpoint);
void checkpoint_row_drop(struct batch *batch, int64_t job, uint32_t number);

/* These return 1 with a row, and 0 if there is none: the job's first from `number` on, its last in
 * time, and the one that is this volume. */
MUST_CHECK int checkpoint_row_from(struct store *store, int64_t job, int64_t number,
                                   struct checkpoint_row *out_row, struct error *err);
MUST_CHECK int checkpoint_row_newest(struct store *store, int64_t job,
                                     struct checkpoint_row *out_row, struct error *err);
MUST_CHECK int checkpoint_row_of(struct store *store, int64_t volume,
                                 struct checkpoint_row *out_row, struct error *err);

/* Appends, as int64_t, the blobs that the job's checkpoints may hold and its files don't. */
MUST_CHECK int history_blobs(struct store *store, int64_t job, struct buffer *out_blobs,
                             struct error *err);

/* Adds a volume that starts with what `source` shows, at once and durably. It waits. */
MUST_CHECK int fork_row_put_now(struct store *store, const struct volume_row *fork, int64_t source,
                                struct error *err);
