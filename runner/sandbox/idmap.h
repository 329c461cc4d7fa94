/* idmap.h - showing a job its caller's files as its own, which only root can do.
 *
 * Ownership: start one with `user`, `caller` and a `namespace` of -1; end it with idmap_free().
 */
#pragma once

#include "runner/sandbox/sandbox.h"

struct idmap {
	struct job_user user;
	const struct caller *caller;
	int namespace; /* a user namespace that maps `uid` and `gid`, kept for the next bind */
	uid_t uid;
	gid_t gid;
};

/* Makes what belongs to `uid` and `gid` in a detached bind belong to the job's user, and what
 * belongs to the caller's other groups to the job's other groups: a mode can deny a group what it
 * allows everyone else. False where the file system can't, as tmpfs before Linux 6.3, overlayfs,
 * NFS and FUSE. */
bool idmap_apply(struct idmap *map, int tree, uid_t uid, gid_t gid);

void idmap_free(struct idmap *map);
