/* lifetime.h - how long a running job has left, and pausing it.
 *
 * A lifetime ends a job as its policy's timeout does, but a lifetime can be changed. It never
 * extends the timeout, which keeps running during a pause.
 *
 * Each call gives -ESRCH once the job is ending.
 *
 * Locking: any thread may call. Only jobs_pause() and jobs_resume() block.
 */
#pragma once

#include "fs/base/clock.h"
#include "runner/job/records/query.h"

/* The most that a front end lets one call ask for. */
#define LIFETIME_MAX (24 * (3600 * SECOND))

struct job_lifetime {
	bool is_paused;
	/* When the job's lifetime or its timeout ends it, by the wall clock; or NEVER. */
	int64_t ends_at;
};

MUST_CHECK int jobs_get_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                                 struct job_lifetime *out_lifetime, struct error *err);

/* Both count the lifetime from now. jobs_set_lifetime() gives -EBUSY while the job is paused, and
 * jobs_extend_lifetime() never shortens a lifetime. */
MUST_CHECK int jobs_set_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                                 int64_t lifetime, struct error *err);
MUST_CHECK int jobs_extend_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                                    int64_t lifetime, struct error *err);

/* Returns once the job's processes are stopped and what they have written is durable. The paused
 * job has the given lifetime and no idle timeout, and a new command or upload gives -EBUSY.
 * -EALREADY if the job is already paused. */
MUST_CHECK int jobs_pause(struct jobs *jobs, const struct catalog_entry *job, int64_t lifetime,
                          struct error *err);

/* Resumes the job with the given lifetime. -EALREADY, and no change, if the job isn't paused. */
MUST_CHECK int jobs_resume(struct jobs *jobs, const struct catalog_entry *job, int64_t lifetime,
                           struct error *err);
