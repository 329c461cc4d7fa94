/* identity.h - whose rights a process acts with.
 *
 * All but identity_job_user() change the calling process, which must have one thread.
 */
#pragma once

#include "runner/sandbox/sandbox.h"

/* Whether this process belongs to a root daemon and has yet to become the job's user. */
bool identity_is_root(void);

MUST_CHECK int identity_job_user(struct job_user *out_user, struct error *err);

/* Acts with the caller's rights and no more, until identity_return(). Without root that means
 * setting capabilities aside, so the caller must be the daemon's own user. */
MUST_CHECK int identity_borrow(const struct caller *caller, struct error *err);
MUST_CHECK int identity_return(struct error *err);

/* Leaves root for good, keeping just the right to create namespaces. Does nothing without root. */
MUST_CHECK int identity_become(struct job_user user, struct error *err);

/* Empties every capability set, and sees to it that no exec can fill one again. */
MUST_CHECK int identity_drop_privileges(struct error *err);
