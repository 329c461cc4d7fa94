/* config.h - the settings that all jobs of a store share, and the places that follow from them.
 *
 * `struct jobs` stands for those jobs. runner/service/jobs.h makes and ends it.
 *
 * Locking: any thread may call.
 */
#pragma once

#include <jansson.h>

#include "fs/bucket/remote.h"
#include "fs/store/tables/tree_rows.h"
#include "runner/image/template.h"
#include "runner/policy/operator_network.h"

#define DEFAULT_TENANT_NAME "default"

struct jobs;

struct jobs_config {
	const char *store_path; /* canonical, and locked by the caller */
	const struct policy *default_policy;
	const struct operator_network *operator_network;
	struct job_limits ceilings; /* on what a policy or a request may ask for; 0 for none */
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

/* The mount point, to free; NULL for no memory. */
char *jobs_mount_path(struct jobs *jobs);

/* Where a user finds a job's artifacts, likewise. */
char *jobs_artifacts_path(struct jobs *jobs, const char *name);

/* Takes the store's path out of a failure's text, for a caller from outside the host. */
void jobs_redact_store_path(const struct jobs *jobs, struct error *err);
