/* mount.h - the store's FUSE mount.
 *
 *   jobs/<id>/{artifacts/, checkpoints/<n>/, logs/, root/, job.json, artifacts.json, events.jsonl}
 *   jobs/<id>/{files/, <artifact id>}    the read-only view, which isn't listed
 *   spaces/<name>/   latest
 *
 * Every change to a job's artifacts passes through the mount, so the kernel may cache them forever.
 * The process that serves the mount must never touch it: it would wait for itself.
 *
 * Ownership: mount_start() hands you the mount and mount_stop() ends it; NULL is fine. It borrows
 *            what the configuration points to, except the strings.
 * Locking:   any thread may call, except from within a callback. mount_stop() must run alone.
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

/* A job's user, by its ids in the sandbox. On the host it has the jobs' uid and gid. */
struct sandbox_owner {
	uint32_t uid, gid;
	bool has_id_range; /* The sandbox has other ids too. */
};

struct mount_config {
	const char *path;       /* The mount point, from mountpoint_prepare(). */
	const char *store_path; /* Shown as the mount's source. */
	const char *jobs_path;  /* A second path that shows `jobs/`, or NULL. */
	struct store *store;
	struct tree *tree;
	struct catalog *catalog; /* The catalog of jobs. */
	struct spaces *spaces;
	gid_t reader_group; /* A group that may enter the mount, or -1 for none. */
	uid_t job_uid;      /* The ids that stand for JOB_OWNER. */
	gid_t job_gid;
	uint32_t id_range; /* The host's id for a sandbox's id 0, or 0 if sandboxes have one id. */

	void *context;
	/* Writes one of a job's JSON files. It runs on a work queue, and may wait. */
	int (*write_virtual_file)(void *context, int64_t job, enum virtual_file which, FILE *out,
	                          struct error *err);
	/* Says whether a process is in a sandbox. Such a process sees symbolic links as they were
	 * written, and the links that it makes aren't trusted. CALLER_JOB sets `*out_user`. */
	enum caller_kind (*identify)(void *context, pid_t pid, struct sandbox_owner *out_user);
	/* Called when another process has unmounted the mount. */
	void (*on_lost)(void *context);
};

MUST_CHECK int mount_start(const struct mount_config *config, struct mount **out_mount,
                           struct error *err);

/* Unmounts even if files are open; their holders get ENOTCONN. */
void mount_stop(struct mount *mount);

const char *mount_path(const struct mount *mount);

/* Where readers on the host find `jobs/`. */
const char *mount_jobs_path(const struct mount *mount);

/* The parts of one job's root, at paths that only the daemon's user can reach. */
struct root_export;

struct root_export_config {
	const int64_t *layers; /* The volumes of frozen layers, top first. There may be none. */
	size_t layer_count;
	struct volume *root; /* The job's live root, or NULL. Only one export at a time has it. */
	uint32_t uid, gid;   /* The job's user in its sandbox, whose files show the job's ids. */
};

/* The layers are served by read-only mounts, which an export starts as needed. So this may
 * wait: hold no lock of RANK_LAYER_MOUNT or after. The caller keeps the volumes from being removed
 * until the export has ended. */
MUST_CHECK int mount_export_root(struct mount *mount, const struct root_export_config *config,
                                 struct root_export **out_export, struct error *err);

/* The host path of each layer's tree, top first and ended by NULL; or NULL if there is no layer. */
const char *const *root_export_layers(const struct root_export *export);

/* The host path of the directory that holds upper/ and work/, or NULL if there is no root. */
const char *root_export_writable(const struct root_export *export);

/* Call once the sandbox has gone, and before mount_stop(). NULL is fine. */
void root_export_end(struct root_export *export);

/* The volume of a file that has this st_ino in the mount. */
int64_t mount_volume_of(uint64_t st_ino);

/* Whether any file in the mount is open for writing. */
bool mount_has_writers(struct mount *mount);

enum {
	ALL_FILES = 0
};

/* Waits until the volume has received the pages that were changed through a shared mapping, of one
 * file or of ALL_FILES. Returns at once if no such file is open for both reading and writing. Hold
 * no lock that a request could need. */
MUST_CHECK int mount_write_back(struct mount *mount, struct volume *volume, uint64_t ino,
                                struct error *err);

/* Waits until every request that a FUSE thread has read so far has been handled. */
void mount_quiesce(struct mount *mount);

/* As mount_quiesce(), from within a request: the `drain_requests` hook of tree_open(). On a thread
 * that isn't a FUSE thread it does nothing. */
void mount_drain_requests(void);

/* These make the kernel ask again for attributes that changed without a request. */
void mount_refresh_lists(struct mount *mount);               /* `jobs/` and `spaces/`. */
void mount_refresh_record(struct mount *mount, int64_t job); /* The job's job.json. */
void mount_refresh_node(struct mount *mount, int64_t volume, uint64_t ino);

/* Makes the kernel forget the name of a removed job. Waits for the requests in `jobs/`. */
void mount_forget_job(struct mount *mount, const char *name);
