/* context.h - what all jobs of a store share, for runner/job and runner/service only.
 *
 * Ownership: the service fills in `struct jobs` before the first job starts, and empties it after
 *            the last.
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
	struct images *images;
	struct template_roots template_roots;
	struct launcher *launcher;
	struct sniffer *sniffer;
	struct remote *remote; /* NULL for no bucket. */
	struct job_registry registry;

	/* The mount is replaced only while no job runs, so a running job uses it with no lock. Any
	 * other thread holds `mount_lock` while it reads the mount's paths. mount_write_back() uses
	 * the mount only for a volume with a file open for writing, which also prevents a move. */
	MUTEX(RANK_JOBS_MOUNT) mount_lock;
	struct mount *_Atomic mount;
};

/* Returns the path in the mount of any job's artifacts or checkpoint, which the caller frees; NULL
 * for no memory. It takes no lock, so call it only on behalf of a running job. */
char *jobs_revision_path(struct jobs *jobs, const char *name, int64_t checkpoint);

/* -ENOTCONN if someone has unmounted the store. */
MUST_CHECK int jobs_check_mounted(struct jobs *jobs, struct error *err);
