/* lifetime.h - how long a job that runs has left, and pausing it.
 *
 * A lifetime ends a job as its policy's timeout does, but it can be changed. It only ever comes on
 * top of that timeout, which runs on through a pause.
 *
 * Each call gives -ESRCH once the job is ending.
 *
 * Locking: any thread may call that is free to wait, which only the last two do.
 */
#pragma once

#include "fs/base/clock.h"
#include "runner/job/records/query.h"

/* The most that a front end lets one call ask for. */
#define LIFETIME_MAX (24 * (3600 * SECOND))

struct job_lifetime {
	bool is_paused;
	int64_t ends_at; /* by the wall clock, of its lifetime or its timeout; or NEVER */
};

MUST_CHECK int jobs_get_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                                 struct job_lifetime *out_lifetime, struct error *err);

/* These count from now. The first gives -EBUSY while it is paused, and the second never shortens
 * it. */
MUST_CHECK int jobs_set_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                                 int64_t lifetime, struct error *err);
MUST_CHECK int jobs_extend_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                                    int64_t lifetime, struct error *err);

/* Returns once its processes stand still and what they have written is durable. It then has that
 * lifetime and doesn't idle, and a new command or upload gives -EBUSY. -EALREADY if it is
 * paused. */
MUST_CHECK int jobs_pause(struct jobs *jobs, const struct catalog_entry *job, int64_t lifetime,
                          struct error *err);

/* It goes on, with that lifetime. -EALREADY, and no change, if it isn't paused. */
MUST_CHECK int jobs_resume(struct jobs *jobs, const struct catalog_entry *job, int64_t lifetime,
                           struct error *err);
