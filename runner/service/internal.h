/* internal.h - the job service's own state, for this folder only.
 *
 * No FUSE thread and no job's thread takes these locks, so they may be held while waiting for the
 * store or the mount.
 */
#pragma once

#include "fs/base/worker.h"
#include "runner/job/context.h"
#include "runner/service/jobs.h"

struct job_service {
	struct jobs jobs; /* What callers and jobs are given. */
	struct worker retention;

	/* Serializes removals, and keeps them from a job that a new job is about to use. */
	MUTEX(RANK_JOB_REMOVAL) remove_lock;

	/* Guards the fields below. While it is held, no other thread admits a job, adds one to the
	 * catalog or moves the mount. */
	MUTEX(RANK_JOB_ADMISSION) admission_lock;
	_Atomic bool stopping;
	bool has_jobs_alias;           /* mount.jobs_path shows the mount. */
	int64_t last_id_time;          /* The time in the last id that was generated. */
	char importing_id[ID_MAX + 1]; /* The id of another host's job that is being imported. */
};

static inline struct job_service *service_of(struct jobs *jobs)
{
	return CONTAINER_OF(jobs, struct job_service, jobs);
}

/* mount.c */
MUST_CHECK int jobs_mount(struct jobs *jobs, const char *point, struct error *err);
void jobs_unmount(struct jobs *jobs);

/* retention.c */
MUST_CHECK int retention_start(struct jobs *jobs, struct error *err);

/* recover.c */
MUST_CHECK int jobs_load(struct jobs *jobs, struct error *err);

/* bucket_sync.c */
MUST_CHECK int bucket_sync_open(struct jobs *jobs, struct error *err);
