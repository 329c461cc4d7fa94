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

/* What the launcher prepares once, for every sandbox. */
struct heritage {
	int launcher; /* its pidfd */
	struct job_user user;
	struct filter filter;
};

/* Enters the cgroup behind `doors`, and reports to the daemon on `socket` as protocol.h says. */
_Noreturn void builder_run(const struct heritage *heritage, int socket, struct wire_fds *doors);
