/* config.h - the settings that all jobs of a store share, and the places that follow from them.
 *
 * `struct jobs` stands for those jobs. runner/service/jobs.h creates and closes it.
 *
 * Locking: any thread may call.
 */
#pragma once

#include <jansson.h>

#include "fs/bucket/remote.h"
#include "fs/store/tables/tree_rows.h"
#include "runner/image/layers/images.h"
#include "runner/image/template_root.h"
#include "runner/policy/operator_network.h"

#define DEFAULT_TENANT_NAME "default"

struct jobs;

struct jobs_config {
	const char *store_path; /* canonical, and locked by the caller */
	const struct policy *default_policy;
	const struct operator_network *operator_network;
	/* The most that a policy or a request may ask for; 0 for no ceiling. */
	struct job_limits ceilings;
	uint64_t store_bytes, log_bytes, running_max;
	/* Jobs that one tenant may run at once. 0 selects the usual limit, from which the default
	 * tenant is exempt. */
	uint64_t tenant_running_max;
	uint64_t history_bytes; /* the quota of each job's checkpoints */
	struct quotas space_quotas;
	const struct templates *templates;
	const char *const *ignore; /* the names of artifacts.ignore; NULL-terminated */
	bool require_hard_landlock, allow_sudo;
	/* A group that may also read the mount; -1 for none. */
	gid_t reader_group;
	const char *jobs_path;                /* a second place to show jobs/; may be NULL */
	int64_t retention;                    /* how long a finished job is kept; 0 for ever */
	const struct remote_settings *remote; /* NULL for no bucket */
	/* Called, on any thread, when another process unmounts the store. */
	void (*on_unmounted)(void);
};

struct images *jobs_images(struct jobs *jobs);

/* Returns the mount point, which the caller frees; NULL for no memory. */
char *jobs_mount_path(struct jobs *jobs);

/* Returns the path at which a user finds a job's artifacts, which the caller frees; NULL for no
 * memory. */
char *jobs_artifacts_path(struct jobs *jobs, const char *name);

/* Replaces the store's path in an error's text, for a caller from outside the host. */
void jobs_redact_store_path(const struct jobs *jobs, struct error *err);
