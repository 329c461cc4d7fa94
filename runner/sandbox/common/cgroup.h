/* cgroup.h - one job's cgroup, with its limits and counters. It has a directory in each part of the
 * daemon's cgroup root (cgroup_root.h).
 *
 * Ownership: cgroup_create() fills one in and cgroup_remove() ends it, after a failure too.
 * Locking:   between those two calls any thread may call, and nothing waits for a process.
 */
#pragma once

#include <sched.h>

#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "runner/policy/policy.h"
#include "runner/sandbox/common/cgroup_root.h"
#include "runner/sandbox/common/spec.h"

/* A zeroed cgroup is valid, and has no directories. */
struct cgroup {
	const struct cgroup_root *cgroup_root;
	char name[ID_MAX + 24];
	size_t count;
	int dirs[HIERARCHIES_MAX]; /* in the order of the root's parts */
	int oom_file;              /* kept open: read for each file that the job closes */
	cpu_set_t cpus; /* where the job starts its commands; empty if it has no limit on CPUs */
};

/* The limits as the kernel reports them; each is 0 if there is none. */
struct cgroup_limits {
	uint64_t memory_bytes, millicpus, tasks;
	int version;    /* the highest in use */
	bool populated; /* every part has a process */
};

/* Fails if the policy has a limit for which the cgroup root has no controller. */
MUST_CHECK int cgroup_create(struct cgroup *cgroup, const struct cgroup_root *cgroup_root,
                             const char *job_id, const struct policy *policy, struct error *err);

/* Scratch counts as memory, so it is no larger than the limit on that. */
static inline uint64_t cgroup_scratch_size(const struct policy *policy)
{
	return MIN(policy->limits.scratch_bytes, policy->limits.memory_bytes ?: UINT64_MAX);
}

/* What the job may use, by its policy and by the daemon's own cgroups. */
struct cgroup_capacity cgroup_job_capacity(const struct cgroup *cgroup,
                                           const struct policy *policy);

/* A wire vector with the controller list of each hierarchy in which the job has a cgroup of its
 * own. NULL if out of memory. */
json_t *cgroup_hierarchies(const struct cgroup *cgroup);

/* Adds the descriptors that cgroup_fork() needs, for the caller to close. */
MUST_CHECK int cgroup_open_fds(const struct cgroup *cgroup, struct wire_fds *cgroup_fds,
                               struct error *err);

/* As fork(), in a process with one thread. The child is in the cgroup after cgroup_join(). */
pid_t cgroup_fork(const struct wire_fds *cgroup_fds);
MUST_CHECK int cgroup_join(const struct wire_fds *cgroup_fds, struct error *err);

/* Once the sandbox is built: makes the limit on processes exact, for a job whose users RLIMIT_NPROC
 * counts apart. */
MUST_CHECK int cgroup_limit_tasks(const struct cgroup *cgroup, uint64_t tasks, struct error *err);

struct cgroup_limits cgroup_read_limits(const struct cgroup *cgroup);

/* Overwrites each field of `usage` that a controller counts, and leaves the others. */
void cgroup_read_usage(const struct cgroup *cgroup, struct sandbox_usage *usage);
uint64_t cgroup_oom_kills(const struct cgroup *cgroup);

/* Lifts the limit on CPU, because even a killed process needs CPU time to exit. */
void cgroup_unthrottle(const struct cgroup *cgroup);

/* False if a directory can't be removed, as when it still has a process after a second. */
bool cgroup_remove(struct cgroup *cgroup);
