/* context.h - what all jobs of a store share, for runner/job and runner/service only.
 *
 * Ownership: the service fills it in before the first job starts, and empties it after the last.
 * Locking:   only `registry` and `mount` change in between.
 */
#pragma once

#include "fs/artifact/sniffer.h"
#include "fs/mount/mount.h"
#include "runner/job/config.h"
#include "runner/job/registry.h"
#include "runner/sandbox/host/launcher_client.h"

struct jobs {
	struct jobs_config config;
	struct store *store;
	struct tree *tree;
	struct catalog *catalog;
	struct spaces *spaces;
	struct launcher *launcher;
	struct sniffer *sniffer;
	struct remote *remote; /* NULL for no bucket. */
	struct job_registry registry;

	/* The mount is replaced only while no job runs, so a running job uses it with no lock. Any
	 * other thread holds `mount_lock` while it reads the mount's paths. */
	MUTEX(RANK_JOBS_MOUNT) mount_lock;
	struct mount *_Atomic mount;
};

/* For a running job: the path of any job's artifacts or checkpoint in the mount, to free. NULL for
 * no memory. */
char *jobs_revision_path(struct jobs *jobs, const char *name, int64_t checkpoint);

/* -ENOTCONN if someone has unmounted the store. */
MUST_CHECK int jobs_check_mounted(struct jobs *jobs, struct error *err);
