/* command_spawn.h - starting a job's command, which inherits no state from the daemon. */
#pragma once

#include "runner/sandbox/common/rights.h"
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
	char **argv, **env, **image_env;
	char *workdir, *user;
	const int *stdio;
	int remount_result;  /* a socket for message_await_remount(), or -1 */
	int listener_socket; /* for command_listeners_send() */
	bool terminal;       /* `stdio` is a terminal, to become the controlling one */
	bool networked;
};

/* What all of a sandbox's commands have in common. */
struct exec_context {
	const struct sandbox_spec *spec;
	const struct seccomp_filter *filter;
	struct job_user user;
	struct sandbox_rights rights;
	int own_proc; /* from switch_user_open_proc() if the rights nest users; otherwise -1 */
};

/* Forks the command as the leader of a new session, with its tag (command_tag.h). Every failure is
 * reported on the command's stderr. One before the fork returns -1; after it, the child exits with
 * 126 or 127. */
MUST_CHECK pid_t command_spawn(const struct exec_context *exec_context,
                               const struct init_command *command);

/* Why fork() failed with that errno, in words for the job's caller. */
const char *command_fork_failure(int code);

/* Changes directory. A missing one is made, which works only where the job may write. */
MUST_CHECK int command_enter_workdir(const char *workdir, struct error *err);

/* switch_user.c - giving a command its user and its own seccomp filter.
 *
 * With a real root, the command changes its ids. A sandbox with one id has no other to change to,
 * so there the command makes a user namespace below the sandbox's, in which that id is the user's.
 * The filter then keeps it from making another.
 *
 * For a process with one thread.
 */

/* In init, while the host's /proc is in view: gives a /proc that is mounted nowhere. Maps are
 * written through it, since a policy can make the sandbox's own /proc read-only. */
MUST_CHECK int switch_user_open_proc(struct error *err);

/* In a command: finds `user` in the job's files as they are at present. NULL is the job's user. */
MUST_CHECK int switch_user_look_up(const struct exec_context *context, const char *user,
                                   struct sandbox_account *out_account, struct error *err);

/* In a fileops process, which is left with none of init's rights. With one id, every `user` is the
 * job's. */
MUST_CHECK int switch_user_for_files(const struct exec_context *context, const char *user,
                                     struct error *err);

/* In a command, which is left with none of init's rights and without `own_proc`. It may become
 * dumpable, so close every other descriptor of init first. */
MUST_CHECK int switch_user(const struct exec_context *context,
                           const struct sandbox_account *account, struct error *err);
