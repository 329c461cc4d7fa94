/* identity.h - whose rights a process acts with.
 *
 * The calls that change the calling process need it to have one thread.
 */
#pragma once

#include "runner/sandbox/common/spec.h"

enum {
	JOB_GROUPS_MAX = 128 /* an id map must be written in less than a page */
};

/* Whether this process belongs to a root daemon and has yet to become the job's user. */
bool identity_is_root(void);

MUST_CHECK int identity_job_user(struct job_user *out_user, struct error *err);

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

/* Leaves root for good, keeping just the right to create namespaces. Does nothing without root. */
MUST_CHECK int identity_become(struct job_user user, struct error *err);

/* Empties every capability set, and ensures that no exec can fill one again. */
MUST_CHECK int identity_drop_privileges(struct error *err);
