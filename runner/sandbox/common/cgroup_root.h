/* cgroup_root.h - the cgroup that holds those of all a daemon's jobs, in each hierarchy that it may use.
 *
 * Under v1 it is a child of the daemon's own cgroup. Under v2 a cgroup with a process in it can't
 * hand controllers down. So a daemon that has its cgroup to itself moves into a leaf of it, and one
 * that shares it uses the nearest above that hands them down already, unless that would free jobs
 * of a limit on memory or CPU. No cgroup that another process is in is ever changed.
 *
 * It is named for the daemon's pid, which is how one that a crash has left is known.
 *
 * Ownership: estate_open() fills one in and estate_close() ends it.
 * Locking:   between those two it doesn't change, so any thread may read it.
 */
#pragma once

#include <sys/types.h>

#include "runner/sandbox/common/cgroupfs.h"

struct estate_part {
	int version;
	unsigned controllers;
	int parent, dir;
	unsigned claimed; /* those that the daemon turned on in `parent`, having left it */
};

struct estate {
	size_t count;
	struct estate_part parts[HIERARCHIES_MAX];
};

/* Takes what is to be had, which may be nothing. Call it before the process has children. */
void estate_open(struct estate *estate);

/* Once it has none again. */
void estate_close(struct estate *estate);

/* NULL if no part has the controller. */
const struct estate_part *estate_find(const struct estate *estate, enum controller controller);

/* Says that these controllers are missing, and how to get them. Returns -EOPNOTSUPP. */
int estate_explain(unsigned missing, struct error *err);

/* Removes what dead daemons of this user have left. True if none of `daemon`'s remains. */
bool estate_sweep(pid_t daemon);
