/* jobs.h - the job service: it opens and mounts a store, admits jobs, and stops them.
 *
 * Every front end is an adapter over this header and those of runner/job, above all job.h,
 * command/command.h, lifecycle/follower.h and records/query.h.
 *
 * Ownership: jobs_open() hands you the service and jobs_close() ends it; NULL is fine. It borrows
 *            what the configuration points to.
 * Locking:   any thread may call; jobs_close() must run alone, with every job released.
 */
#pragma once

#include "runner/job/job.h"

/* Clears a dead daemon's mount, and opens the store. */
MUST_CHECK int jobs_open(const struct jobs_config *config, struct jobs **out_jobs,
                         struct error *err);

/* Finishes the jobs that a dead daemon left, and mounts the store at `path`, or at its default
 * place if that is NULL. */
MUST_CHECK int jobs_serve(struct jobs *jobs, const char *path, struct error *err);

/* Admits a job, and returns while its sandbox is being built. A failure leaves nothing, not even
 * the id. `out_command` gets the first command, or NULL. */
MUST_CHECK int job_start(struct jobs *jobs, const struct job_request *request, struct job **out_job,
                         struct job_command **out_command, struct error *err);

/* Saves the root of "JOB" or "JOB@N", a job of `tenant` or of ANY_TENANT, as an image of that job's
 * tenant. A running job's root is that of its newest checkpoint. Gives a reference. */
MUST_CHECK int jobs_commit(struct jobs *jobs, int64_t tenant, const char *revision_name,
                           const char *name, struct image **out_image, struct error *err);

/* Moves the mount, unless a job is running. */
MUST_CHECK int jobs_move_mount(struct jobs *jobs, const char *path, struct error *err);

/* Whether the store can take a new job: -ENOSPC if it or its disk is full, or the error that
 * commits are failing with. */
MUST_CHECK int jobs_check_store(struct jobs *jobs, struct error *err);

struct jobs_status {
	size_t jobs, running;
	uint64_t store_bytes;
	bool commits_fail;
	/* Why no job can start: -ENOTCONN if the store was unmounted, else as jobs_check_store().
	 * The code is 0 if a job can start. */
	struct error store_fault;
};

struct jobs_status jobs_status(struct jobs *jobs);

/* Refuses new jobs from now on, ends those that run, and waits until they have finished. */
void jobs_end_all(struct jobs *jobs);

/* As jobs_end_all(), and then stops using the bucket. */
void jobs_stop(struct jobs *jobs);

/* Unmounts and commits. It ends the service even if that fails. */
MUST_CHECK int jobs_close(struct jobs *jobs, struct error *err);
