/* fake_root.c - a nested user namespace in which the job's user is 0 (see command_spawn.h). */
#include "runner/sandbox/init/command_spawn.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/namespaces.h"

/* Leaves the new namespace's descriptor at `target_fd`. The creator's RLIMIT_NPROC becomes the
 * limit on the tasks in the namespace and its parent together, so it is set first. */
static bool make_namespace(const struct policy *policy, int target_fd)
{
	rlim_t tasks = sandbox_task_limit(policy);
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_NPROC, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, tasks);
	if (setrlimit(RLIMIT_NPROC, &limit) < 0 || unshare(CLONE_NEWUSER) < 0 ||
	    prctl(PR_SET_DUMPABLE, 1L) < 0 ||
	    namespaces_map_ids("self", 0, &(gid_t){ 0 }, 1,
	                       (struct job_user){ policy->uid, policy->gid }) < 0)
		return false;
	AUTO_CLOSE int namespace = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
	return dup3(namespace, target_fd, O_CLOEXEC) == target_fd;
}

/* A child makes the namespace, and leaves it in the descriptor table that the two share. */
int fake_root_prepare(const struct policy *policy)
{
	AUTO_CLOSE int target_fd = open("/", O_PATH | O_CLOEXEC);
	pid_t child = target_fd < 0 ? -1 : namespaces_fork(CLONE_FILES);
	if (child == 0)
		_exit(!make_namespace(policy, target_fd));
	if (child > 0)
		waitpid(child, NULL, 0); /* which gives no status while SIGCHLD is ignored */
	return ioctl(target_fd, NS_GET_NSTYPE) == CLONE_NEWUSER ? take_fd(&target_fd) : -1;
}

int fake_root_enter(int namespace, struct error *err)
{
	if (namespace < 0)
		return error_msg(
			err, ENOTSUP,
			"this host allows no user namespace within another, so there is no "
			"root: run it as " HOME_USER_NAME);
	if (setns(namespace, CLONE_NEWUSER) < 0)
		return error_set(err, errno, "become root");
	return identity_drop_privileges(err);
}
