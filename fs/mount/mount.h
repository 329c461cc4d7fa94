/* mount.h - the store's one FUSE mount.
 *
 *   jobs/<id>/{artifacts/, checkpoints/<n>/, logs/, job.json, artifacts.json, events.jsonl}
 *   jobs/<id>/{files/, <artifact id>}    the read-only view, which isn't listed
 *   spaces/<name>/   latest
 *
 * Every change to a job's artifacts passes through here, so the kernel is allowed to cache them for
 * good. The process that serves the mount must never touch it: it would wait for itself.
 *
 * Ownership: mount_start() hands you the mount and mount_stop() ends it; NULL is fine. It borrows
 *            what the configuration points to, except the strings.
 * Locking:   any thread may call but one that is in a callback; mount_stop() must run alone.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "fs/tree/spaces.h"

struct mount;

enum virtual_file {
	VIRTUAL_FILE_JOB,
	VIRTUAL_FILE_ARTIFACTS
};

enum caller_kind {
	CALLER_HOST,
	CALLER_JOB,
	CALLER_UNKNOWN
};

struct mount_config {
	const char *path;       /* as mountpoint_prepare() gave it */
	const char *store_path; /* shown as the mount's source */
	const char *jobs_path;  /* where else `jobs/` is shown; may be NULL */
	struct store *store;
	struct tree *tree;
	struct catalog *catalog; /* of jobs */
	struct spaces *spaces;
	gid_t reader_group; /* who else may enter; -1 for nobody */
	uid_t job_uid;      /* what JOB_OWNER is shown as */
	gid_t job_gid;

	void *context;
	/* Writes one of a job's JSON files. It runs on a thread of its own, and may wait. */
	int (*write_virtual_file)(void *context, int64_t job, enum virtual_file which, FILE *out,
	                          struct error *err);
	/* Whether a process is in a sandbox: it then sees links as they were written, and those
	 * that it makes aren't trusted. */
	enum caller_kind (*identify)(void *context, pid_t pid);
	/* Someone else has unmounted it. */
	void (*on_lost)(void *context);
};

MUST_CHECK int mount_start(const struct mount_config *config, struct mount **out_mount,
                           struct error *err);

/* Unmounts even if files are open; their holders get ENOTCONN. */
void mount_stop(struct mount *mount);

const char *mount_path(const struct mount *mount);

/* Where readers on the host find `jobs/`. */
const char *mount_jobs_path(const struct mount *mount);

/* The volume of a file that has this st_ino in the mount. */
int64_t mount_volume_of(uint64_t st_ino);

/* Whether any file is open for writing through it. */
bool mount_has_writers(struct mount *mount);

enum {
	ALL_FILES = 0
};

/* Waits until the volume has the pages of a file, or of ALL_FILES, that were changed through a
 * shared mapping. If none of them is open for both reading and writing, it returns at once. Call it
 * with no lock held that a request could need. */
MUST_CHECK int mount_write_back(struct mount *mount, struct volume *volume, uint64_t ino,
                                struct error *err);

/* Waits until every request that a thread has taken up by now was handled. */
void mount_quiesce(struct mount *mount);

/* The same from within a request, for tree_open(). On any other thread it does nothing. */
void mount_drain_requests(void);

/* These have the kernel ask again for attributes that changed behind its back. */
void mount_refresh_lists(struct mount *mount);               /* `jobs/` and `spaces/` */
void mount_refresh_record(struct mount *mount, int64_t job); /* its job.json */
void mount_refresh_node(struct mount *mount, int64_t volume, uint64_t ino);

/* Has it forget a job that was removed. This waits for the requests in `jobs/`. */
void mount_forget_job(struct mount *mount, const char *name);
