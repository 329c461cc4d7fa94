/* privileges.h - the steps by which a process that parses hostile bytes confines itself. The egress
 * proxy and the programs of tools/helpers take them. None can be undone.
 *
 * Locking: call them before the process has a second thread.
 */
#pragma once

#include <seccomp.h>
#include <sys/types.h>

#include "fs/base/error.h"

enum {
	PRIVILEGES_NOBODY = 65534, /* the uid and the gid to become where no other is given */
};

/* Lowers `resource`, which is RLIMIT_AS or RLIMIT_DATA, to `extra` bytes more than the process has
 * mapped already. Under a sanitizer, it has mapped terabytes. */
MUST_CHECK int privileges_limit_memory(int resource, uint64_t extra, struct error *err);

/* Becomes that user and group if the process is root's. Either way, neither a core file nor another
 * process of the same user can show its memory afterwards. */
MUST_CHECK int privileges_drop(uid_t user, gid_t group, struct error *err);

/* A system call that is allowed only where all of its conditions hold. */
struct conditional_syscall {
	int number;
	unsigned count;
	struct scmp_arg_cmp conditions[2];
};

struct syscall_allowlist {
	int denied_errno; /* what any other call fails with */
	const int *numbers;
	size_t count;
	const struct conditional_syscall *conditional;
	size_t conditional_count;
};

/* Loads a seccomp filter that allows only the listed calls. */
MUST_CHECK int privileges_filter_syscalls(const struct syscall_allowlist *list, struct error *err);
