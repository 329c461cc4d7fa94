/* replica.h - the store's bucket, for those who wait for it or ask about it.
 *
 * Locking: any thread may call that is free to wait.
 */
#pragma once

#include "runner/job/jobs.h"

/* As remote_sync(). */
MUST_CHECK int jobs_sync(struct jobs *jobs, int64_t deadline, const struct progress *progress,
                         struct error *err);

/* As remote_confirm_address(). */
MUST_CHECK int jobs_confirm_bucket(struct jobs *jobs, struct error *err);

/* As store_needs_bucket(). */
MUST_CHECK int jobs_need_bucket(struct jobs *jobs, struct error *err);

/* Returns 1, or 0 if the store has no bucket. */
MUST_CHECK int jobs_remote_status(struct jobs *jobs, struct remote_status *out_status,
                                  struct error *err);
