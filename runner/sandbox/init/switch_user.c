/* switch_user.c - giving a command its user and its own seccomp filter (see command_spawn.h). */
#include "runner/sandbox/init/command_spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/namespaces.h"

int switch_user_open_proc(struct error *err)
{
	AUTO_CLOSE int context = fsopen("proc", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "subset", "pid", 0) < 0 ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return diagnose_proc(errno, err);
	int proc = fsmount(context, FSMOUNT_CLOEXEC,
	                   MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
	return proc < 0 ? diagnose_proc(errno, err) : proc;
}

static uint64_t capabilities_of(const struct exec_context *context,
                                const struct sandbox_account *account)
{
	return account->uid == 0 ? context->rights.of_root : 0;
}

static int load_filters(const struct exec_context *context, const struct sandbox_account *account,
                        struct error *err)
{
	bool is_faked = context->rights.root_kind == ROOT_KIND_FAKED && account->uid == 0;
	struct mapped_ids ids = namespaces_mapped_ids(context->user, &context->spec->user, account);
	return seccomp_filter_load_for_command(context->filter, &ids, is_faked, err);
}

static int leave_init(const struct exec_context *context, struct error *err)
{
	if (identity_limit_capabilities(context->rights.of_user, context->rights.of_user) < 0)
		return error_set(err, errno, "drop init's capabilities");
	return 0;
}

static int use_all_capabilities(struct error *err)
{
	if (identity_limit_capabilities(UINT64_MAX, UINT64_MAX) < 0)
		return error_set(err, errno, "use init's capabilities");
	return 0;
}

/* A change of ids can make a process dumpable. Until that is undone, its capabilities keep the job
 * from tracing it. */
static int set_ids(const struct exec_context *context, const struct sandbox_account *account,
                   struct error *err)
{
	uid_t uid = account->uid;
	gid_t gid = account->gid;
	uint64_t kept = capabilities_of(context, account);
	if (prctl(PR_SET_KEEPCAPS, 1L) < 0 ||
	    namespaces_set_groups(context->user, &context->spec->user, account) < 0 ||
	    setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0L) < 0 || identity_limit_capabilities(kept, kept) < 0)
		return error_set(err, errno, "become the user '%s'", account->name);
	return 0;
}

/* The user gets the command's pipes or terminal too, or it could not open /dev/stdout. */
static int become_user(const struct exec_context *context, const struct sandbox_account *account,
                       struct error *err)
{
	int rc = use_all_capabilities(err) ?: load_filters(context, account, err);
	if (rc < 0)
		return rc;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		IGNORE_RESULT(fchown(fd, account->uid, account->gid));
	return set_ids(context, account, err);
}

/* Waits for the end of `wait_end`, and maps the parent's ids. Its exit code is an errno. */
static _Noreturn void write_parents_maps(const struct exec_context *context,
                                         const struct sandbox_account *account, int wait_end)
{
	char byte, process[48];
	(void)snprintf(process, sizeof(process), "self/fd/%d/%d", context->own_proc, getppid());
	const struct sandbox_account *job = &context->spec->user;
	if (read(wait_end, &byte, 1) < 0 || use_all_capabilities(NULL) < 0)
		_exit(errno);
	_exit(-namespaces_map_ids(process, account->uid, &account->gid, 1,
	                          (struct job_user){ job->uid, job->gid }));
}

static int enter_namespace(const struct exec_context *context,
                           const struct sandbox_account *account, struct error *err)
{
	close(context->own_proc);
	if (unshare(CLONE_NEWUSER) < 0)
		return error_msg(
			err, errno,
			"this host allows no user namespace within another (%s), so the job "
			"has one user: run it as '%s'",
			strerror(errno), context->spec->user.name);
	uint64_t kept = capabilities_of(context, account);
	return rights_confine(&context->rights, kept, kept, err)
	               ?: load_filters(context, account, err);
}

/* A process's maps can be opened only while it is dumpable, and then the job can trace it. So this
 * process confines itself first, and a child that the job can't trace writes the maps. */
static int nest_user(const struct exec_context *context, const struct sandbox_account *account,
                     struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int wait_end = ends[0], release_end = ends[1];
	pid_t writer = fork();
	if (writer == 0) {
		close_fd(&release_end);
		write_parents_maps(context, account, wait_end);
	}
	if (writer < 0)
		return error_msg(err, errno, "%s", command_fork_failure(errno));
	int rc = enter_namespace(context, account, err);
	if (rc < 0)
		return rc;
	prctl(PR_SET_DUMPABLE, 1L);
	close_fd(&release_end);
	int status = 0;
	if (waitpid(writer, &status, 0) < 0 || status != 0)
		return error_set(err, WEXITSTATUS(status) ?: EINTR, "become the user '%s'",
		                 account->name);
	return 0;
}

int switch_user(const struct exec_context *context, const struct sandbox_account *account,
                struct error *err)
{
	const struct sandbox_account *job = &context->spec->user;
	if (context->rights.root_kind == ROOT_KIND_REAL)
		return become_user(context, account, err);
	if (account->uid == job->uid && account->gid == job->gid) {
		close(context->own_proc);
		return leave_init(context, err) ?: load_filters(context, account, err);
	}
	if (context->rights.nests_users)
		return nest_user(context, account, err);
	return error_msg(err, EPERM,
	                 "the job has only the user '%s': start it with --image or --writable-root",
	                 job->name);
}

/* /etc/passwd may be a link to anywhere, so it is read with no more than the job's rights. */
int switch_user_look_up(const struct exec_context *context, const char *user,
                        struct sandbox_account *out_account, struct error *err)
{
	if (!user) {
		*out_account = context->spec->user;
		return 0;
	}
	if (identity_limit_capabilities(UINT64_MAX, context->rights.of_user) < 0)
		return error_set(err, errno, "set init's capabilities aside");
	return account_look_up(user, out_account, err);
}

int switch_user_for_files(const struct exec_context *context, const char *user, struct error *err)
{
	if (!user || context->rights.root_kind != ROOT_KIND_REAL)
		return leave_init(context, err);
	struct sandbox_account account;
	int rc = switch_user_look_up(context, user, &account, err) ?: use_all_capabilities(err);
	return rc ?: set_ids(context, &account, err);
}
