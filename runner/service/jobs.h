/* jobs.h - the job API: a store with its mount, and the jobs that run in it.
 *
 * Every way of reaching jobfs is an adapter over this folder's headers, above all job.h, command.h,
 * follower.h and query.h.
 *
 * Ownership: jobs_open() hands you the service and jobs_close() ends it; NULL is fine. It borrows
 *            what the configuration points to.
 * Locking:   any thread may call; jobs_close() must run alone, with every job released.
 */
#pragma once

#include <jansson.h>

#include "fs/bucket/remote.h"
#include "fs/store/tables/tree_rows.h"
#include "runner/image/template.h"
#include "runner/policy/operator_network.h"

struct jobs;

struct jobs_config {
	const char *store_path; /* canonical, and locked by the caller */
	const struct policy *default_policy;
	const struct operator_network *operator_network;
	struct quotas ceilings; /* on what a policy or a request may ask for */
	struct policy_ceilings sandbox_ceilings;
	uint64_t store_bytes, log_bytes, running_max;
	uint64_t tenant_running_max; /* 0 for the usual limit, which spares the default tenant */
	uint64_t history_bytes;      /* of each job's checkpoints */
	struct quotas space_quotas;
	const struct templates *templates;
	const char *const *ignore; /* the names of artifacts.ignore; NULL-terminated */
	bool require_hard_landlock;
	gid_t reader_group;                   /* who else may read the mount; -1 for nobody */
	const char *jobs_path;                /* where else to show jobs/; may be NULL */
	int64_t retention;                    /* how long a finished job is kept; 0 for ever */
	const struct remote_settings *remote; /* NULL for no bucket */
	void (*on_unmounted)(void);           /* by someone else; called on any thread */
};

/* Clears a dead daemon's mount, and opens the store. */
MUST_CHECK int jobs_open(const struct jobs_config *config, struct jobs **out_jobs,
                         struct error *err);

/* Finishes the jobs that a dead daemon left, and mounts the store at `path`, or at its default
 * place if that is NULL. */
MUST_CHECK int jobs_serve(struct jobs *jobs, const char *path, struct error *err);

/* Moves the mount, unless a job is running. */
MUST_CHECK int jobs_move_mount(struct jobs *jobs, const char *path, struct error *err);

/* The mount point, to free; NULL for no memory. */
char *jobs_mount_path(struct jobs *jobs);

/* Where a user finds a job's artifacts, likewise. */
char *jobs_artifacts_path(struct jobs *jobs, const char *name);

/* Whether the store can take a new job: -ENOSPC if it or its disk is full, or the error that
 * commits are failing with. */
MUST_CHECK int jobs_check_store(struct jobs *jobs, struct error *err);

struct jobs_status {
	size_t jobs, running;
	uint64_t store_bytes;
	bool commits_fail;
	/* Why no job can start: -ENOTCONN if the store was unmounted, else as jobs_check_store().
	 * Code 0 if one can. */
	struct error store_fault;
};

struct jobs_status jobs_status(struct jobs *jobs);

/* Takes the store's path out of a failure's text, for a caller from outside the host. */
void jobs_redact_store_path(const struct jobs *jobs, struct error *err);

/* Refuses new jobs from now on, ends those that run, and waits until they have finished. */
void jobs_end_all(struct jobs *jobs);

/* That, and it then stops using the bucket. */
void jobs_stop(struct jobs *jobs);

/* Unmounts and commits. It ends the service even if that fails. */
MUST_CHECK int jobs_close(struct jobs *jobs, struct error *err);
