/* builder.h - from a fork of the launcher to a confined init.
 *
 * The builder reads the spec, does what needs the daemon's rights, clones init and exits. Init
 * does the rest from inside the new namespaces. Either may block on a path; the launcher never
 * does.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/common/seccomp_filter.h"
#include "runner/sandbox/common/spec.h"
#include "runner/sandbox/setup/etc_copy.h"

/* What the launcher prepares once, for every sandbox. */
struct launcher_state {
	int launcher; /* its pidfd */
	struct job_user user;
	struct seccomp_filter filter;
	const struct etc_copy *etc_copy;
};

/* Joins the cgroup of `cgroup_fds`, and reports to the daemon on `socket` as protocol.h says. */
_Noreturn void builder_run(const struct launcher_state *launcher_state, int socket,
                           struct wire_fds *cgroup_fds);
