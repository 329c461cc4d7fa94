/* cgroup_root.h - the cgroup that holds those of all a daemon's jobs, in each hierarchy that it may
 * use.
 *
 * Under v1 it is a child of the daemon's own cgroup. Under v2 a cgroup with a process in it can't
 * hand controllers down. So a daemon that has its cgroup to itself moves into a leaf of it, and one
 * that shares it uses the nearest above that hands them down already, unless that would free jobs
 * of a limit on memory or CPU. No cgroup that another process is in is ever changed.
 *
 * It is named for the daemon's pid, which is how one that a crash has left is known.
 *
 * Ownership: cgroup_root_open() fills one in and cgroup_root_close() ends it.
 * Locking:   between those two it doesn't change, so any thread may read it.
 */
#pragma once

#include <sys/types.h>

#include "runner/sandbox/common/cgroupfs.h"

struct cgroup_root_part {
	int version;
	unsigned controllers;
	int parent, dir;
	unsigned enabled_controllers; /* those that the daemon turned on in `parent`, having left it
	                               */
};

struct cgroup_root {
	size_t count;
	struct cgroup_root_part parts[HIERARCHIES_MAX];
};

/* Takes what is to be had, which may be nothing. Call it before the process has children. */
void cgroup_root_open(struct cgroup_root *cgroup_root);

/* Once it has none again. */
void cgroup_root_close(struct cgroup_root *cgroup_root);

/* NULL if no part has the controller. */
const struct cgroup_root_part *cgroup_root_find(const struct cgroup_root *cgroup_root,
                                                enum cgroup_controller controller);

/* Says that these controllers are missing, and how to get them. Returns -EOPNOTSUPP. */
int cgroup_root_missing_error(unsigned missing, struct error *err);

/* Removes what dead daemons of this user have left. True if none of `daemon`'s remains. */
bool cgroup_root_sweep(pid_t daemon);
