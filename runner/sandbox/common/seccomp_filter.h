/* seccomp_filter.h - the seccomp filter on a job's system calls.
 *
 * Compiling takes several times as long as all the rest of a sandbox, so the launcher does it once.
 *
 * Ownership: start a filter zeroed, and end it with seccomp_filter_free().
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "runner/sandbox/common/namespaces.h"

/* BPF programs, all of which must pass a call. libseccomp can't say "this call, except with these
 * arguments" in one. */
struct seccomp_filter {
	struct buffer by_name;
	struct buffer by_argument;
	struct buffer by_argument_nesting; /* `by_argument`, but for the rule on user namespaces */
	struct buffer for_command;
	struct buffer for_faked_root;
};

MUST_CHECK int seccomp_filter_compile(struct seccomp_filter *filter, struct error *err);

/* Confines this thread and its future children. Every load needs no_new_privs or CAP_SYS_ADMIN.
 * With `nests_users`, user namespaces are refused only by the next function. */
MUST_CHECK int seccomp_filter_load(const struct seccomp_filter *filter, bool nests_users,
                                   struct error *err);

/* For a command, on top of seccomp_filter_load(): forbids changing a process's tag (command_tag.h),
 * and what only init needs. Changing an owner or a user to an id outside `ids` fails with EPERM, as
 * it does for any user without privilege, where the kernel would say EINVAL. For a faked root,
 * calls that change an owner, a user or capabilities succeed instead, and do nothing. */
MUST_CHECK int seccomp_filter_load_for_command(const struct seccomp_filter *filter,
                                               const struct mapped_ids *ids, bool is_faked_root,
                                               struct error *err);

void seccomp_filter_free(struct seccomp_filter *filter);

/* seccomp_syscalls.c - the system calls that a job may make, and those that are denied.
 *
 * Each is a list of names with a space between them. A call in neither list fails with ENOSYS.
 */

/* Some of these are restricted by their arguments: see seccomp_filter.c. */
extern const char seccomp_syscalls_allowed[];

/* These fail with EPERM, as they would for any user without privilege. */
extern const char seccomp_syscalls_denied[];

/* For a faked root, these return 0 and do nothing. */
extern const char seccomp_syscalls_faked[];
