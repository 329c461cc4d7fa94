/* command_spawn.h - starting a job's command, which inherits no state from the daemon. */
#pragma once

#include "runner/sandbox/common/seccomp_filter.h"
#include "runner/sandbox/common/spec.h"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* A sandbox_command as init gets it. */
struct init_command {
	const char *job_id;
	uint32_t number;
	char **argv, **env;
	char *workdir;
	const int *stdio;
	int remount_result; /* a socket for message_await_remount(), or -1 */
	bool terminal;      /* `stdio` is a terminal, to become the controlling one */
	bool networked, as_root;
};

/* What all of a sandbox's commands have in common. */
struct exec_context {
	const struct sandbox_spec *spec;
	const struct seccomp_filter *filter;
	int fake_root; /* from fake_root_prepare() */
};

/* Forks the command as the leader of a new session, with its tag (command_tag.h). Every failure is
 * reported on the command's stderr. One before the fork returns -1; after it, the child exits with
 * 126 or 127. */
MUST_CHECK pid_t command_spawn(const struct exec_context *exec_context,
                               const struct init_command *command);

/* Changes directory. A missing one is made, which works only where the job may write. */
MUST_CHECK int command_enter_workdir(const char *workdir, struct error *err);

/* fake_root.c - letting a command see itself as root, which gives it no privilege.
 *
 * It joins a user namespace below the sandbox's, in which the job's user is 0, and has no
 * capability there either. No job may make such a namespace, so init makes this one before it is
 * confined, and no command can join another.
 *
 * For a process with one thread.
 */

/* In init: makes the namespace and gives its descriptor, or -1 if the host allows none. */
int fake_root_prepare(const struct policy *policy);

/* In a command, before its own filter is loaded. */
MUST_CHECK int fake_root_enter(int namespace, struct error *err);
