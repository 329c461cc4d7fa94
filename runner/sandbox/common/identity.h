/* identity.h - whose rights a process acts with.
 *
 * The calls that change the calling process need it to have one thread.
 */
#pragma once

#include <linux/capability.h>

#include "runner/sandbox/common/cgroup_root.h"
#include "runner/sandbox/common/spec.h"

#define CAPABILITY(name) ((uint64_t)1 << CAP_##name)

enum {
	JOB_GROUPS_MAX = 128,        /* an id map must be written in less than a page */
	ID_RANGE_START = 1900019712, /* the next multiple of 65536 after the jobs' groups */
};

/* Whether this process belongs to a root daemon and has yet to become the job's user. */
bool identity_is_root(void);

/* Leaves `id_range` at 0. */
MUST_CHECK int identity_job_user(struct job_user *out_user, struct error *err);

/* Finds the `id_range` for jobs with a real root. A failure says why roots are faked instead. */
MUST_CHECK int identity_id_range(const struct cgroup_root *cgroup_root, uint32_t *out_range,
                                 struct error *err);

/* Whether a job can see root's files as root's. That takes a root daemon and the id ID_RANGE_START,
 * which is uid and gid 0 in the sandbox, and the owner of those files in an id-mapped bind. */
bool identity_can_show_root(void);

/* Under root, gives the job one group id for each supplementary group of its caller, since an id
 * map is one to one. These ids own nothing on the host, and count only in an id-mapped bind. */
void identity_add_groups(struct job_user *user, const struct caller *caller);

/* Acts with the caller's rights and no more, until identity_restore(). Without root that means
 * setting capabilities aside, so the caller must be the daemon's own user. */
MUST_CHECK int identity_assume_caller(const struct caller *caller, struct error *err);
MUST_CHECK int identity_restore(struct error *err);

/* For a root daemon: as identity_assume_caller(), but keeps the capability to mount. */
MUST_CHECK int identity_assume_to_mount(const struct caller *caller, struct error *err);

/* The ids that a job of root's daemon has on the host. The result points into `groups`. */
struct caller identity_of_job(struct job_user user, gid_t groups[JOB_GROUPS_MAX]);

/* Leaves root for good, keeping just the right to create namespaces and, with `maps_ids`, to write
 * their maps. Does nothing without root. */
MUST_CHECK int identity_become_to_map(struct job_user user, bool maps_ids, struct error *err);
MUST_CHECK int identity_become(struct job_user user, struct error *err);

/* Whether this process can write a child's id maps. A container may have denied root that. */
bool identity_can_map_ids(void);

/* Keeps only the capabilities in `permitted`, and uses only those of them in `effective`. It
 * empties the inheritable and ambient sets. -1 and errno on failure. */
MUST_CHECK int identity_limit_capabilities(uint64_t permitted, uint64_t effective);
