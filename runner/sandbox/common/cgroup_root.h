/* cgroup_root.h - the parent cgroup of all a daemon's jobs. It has one part in each hierarchy that
 * the daemon may use.
 *
 * Under v1 it is a child of the daemon's own cgroup. Under v2 a cgroup with a process in it can't
 * enable controllers for its children. So a daemon that is alone in its cgroup moves into a leaf of
 * it. A daemon that shares its cgroup uses the nearest ancestor that has them enabled already,
 * unless that would free jobs of a limit on memory or CPU. No cgroup that another process is in is
 * ever changed.
 *
 * Its name has the daemon's pid, by which a root that a crash has left is recognized.
 *
 * Ownership: cgroup_root_open() fills one in and cgroup_root_close() ends it.
 * Locking:   between those two calls it doesn't change, so any thread may read it.
 */
#pragma once

#include <sys/types.h>

#include "runner/sandbox/common/cgroupfs.h"

struct cgroup_root_part {
	int version;
	unsigned controllers;
	int parent, dir;
	/* The controllers that the daemon enabled in `parent`, after moving itself to a leaf. */
	unsigned enabled_controllers;
	struct cgroup_controller_list list;
};

/* How much processes may use. Each is 0 for all that the machine has. */
struct cgroup_capacity {
	uint64_t memory_bytes, cpus; /* CPUs are rounded up */
};

/* The smaller of each. */
struct cgroup_capacity cgroup_capacity_min(struct cgroup_capacity a, struct cgroup_capacity b);

struct cgroup_root {
	struct cgroup_capacity inherited; /* from the cgroups that the daemon started in */
	size_t count;
	struct cgroup_root_part parts[HIERARCHIES_MAX];
};

/* Creates every part that it can, which may be none. Call it before the process has children. */
void cgroup_root_open(struct cgroup_root *cgroup_root);

/* Call it once the process has no children left. */
void cgroup_root_close(struct cgroup_root *cgroup_root);

/* NULL if no part has the controller. */
const struct cgroup_root_part *cgroup_root_find(const struct cgroup_root *cgroup_root,
                                                enum cgroup_controller controller);

/* Describes the lack of these controllers, and how to get them. Returns -EOPNOTSUPP. */
int cgroup_root_missing_error(unsigned missing, struct error *err);

/* Removes the cgroup roots that this user's dead daemons have left. True if the daemon with pid
 * `daemon` has none left. */
bool cgroup_root_sweep(pid_t daemon);
