/* diagnose.c - explaining why the kernel refused a step of building a sandbox (see
 * namespaces.h). */
#include "runner/sandbox/common/namespaces.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"

#define CONTAINER_FIX                                                                              \
	"start the container with --device /dev/fuse --cap-add SYS_ADMIN --security-opt "          \
	"seccomp=unconfined --security-opt apparmor=unconfined --security-opt "                    \
	"systempaths=unconfined"

static const char *const namespace_limits[] = {
	"max_user_namespaces",   "max_mnt_namespaces", "max_pid_namespaces", "max_net_namespaces",
	"max_cgroup_namespaces", "max_ipc_namespaces", "max_uts_namespaces",
};

/* Reads a sysctl; -1 if this kernel has no such setting. */
static long sysctl_value(const char *group, const char *name)
{
	char path[128];
	(void)snprintf(path, sizeof(path), "/proc/sys/%s/%s", group, name);
	AUTO_BUFFER struct buffer text = { 0 };
	if (io_read_file(AT_FDCWD, path, 32, &text, NULL) < 0)
		return -1;
	return strtol(buffer_text(&text), NULL, 10);
}

static bool is_refusal(int code)
{
	return code == EPERM || code == EACCES || code == ENOSYS;
}

/* For an action that the kernel itself would allow: names the confinement that refused it. */
static int explain_confinement(int code, const char *action, struct error *err)
{
	if (sysctl_value("kernel", "apparmor_restrict_unprivileged_userns") == 1)
		return error_msg(
			err, code,
			"AppArmor restricts user namespaces here "
			"(kernel.apparmor_restrict_unprivileged_userns is 1): install jobfs, and "
			"load the profile that comes with it: 'sudo ln -s " SHARED_DIR
			"/apparmor /etc/apparmor.d/jobfs; sudo apparmor_parser -r "
			"/etc/apparmor.d/jobfs; jobfs stop'. Or run 'sudo sysctl "
			"kernel.apparmor_restrict_unprivileged_userns=0'");
	if (prctl(PR_GET_SECCOMP) > 0)
		return error_msg(err, code,
		                 "a seccomp filter, as containers have, doesn't let jobfs %s: "
		                 "run it outside the filter, or " CONTAINER_FIX,
		                 action);
	return error_msg(err, code,
	                 "a security module or a chroot doesn't let jobfs %s: look for the denial "
	                 "in the kernel's log, or " CONTAINER_FIX,
	                 action);
}

static int explain_limit(struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(namespace_limits); i++) {
		const char *name = namespace_limits[i];
		if (sysctl_value("user", name) == 0)
			return error_msg(err, ENOSPC,
			                 "namespaces are turned off (user.%s is 0): run 'sudo "
			                 "sysctl user.%s=16384'",
			                 name, name);
	}
	return error_msg(
		err, ENOSPC,
		"the limit on namespaces is reached: run fewer jobs at once, or raise "
		"user.max_user_namespaces and the other user.max_*_namespaces with sysctl");
}

int diagnose_clone(int code, struct error *err)
{
	if (code == ENOSPC)
		return explain_limit(err);
	if (code == EINVAL)
		return error_msg(err, code,
		                 "this kernel lacks a kind of namespace: boot one with "
		                 "CONFIG_USER_NS, PID_NS, NET_NS, IPC_NS, UTS_NS and CGROUPS");
	if (code == EPERM && sysctl_value("kernel", "unprivileged_userns_clone") == 0)
		return error_msg(err, code,
		                 "user namespaces are turned off for ordinary users "
		                 "(kernel.unprivileged_userns_clone is 0): run 'sudo sysctl "
		                 "kernel.unprivileged_userns_clone=1', or run jobfs as root");
	return diagnose_setup(code, "create namespaces", err);
}

int diagnose_setup(int code, const char *action, struct error *err)
{
	return is_refusal(code) ? explain_confinement(code, action, err)
	                        : error_set(err, code, "%s", action);
}

int diagnose_proc(int code, struct error *err)
{
	if (code != EPERM)
		return diagnose_setup(code, "mount /proc", err);
	return error_msg(err, code,
	                 "the kernel refuses a new /proc while parts of this one are masked, as "
	                 "containers do: unmount what covers them, or " CONTAINER_FIX);
}

int diagnose_root(int code, struct error *err)
{
	if (!is_refusal(code))
		return error_set(err, code, "make a mount");
	return error_msg(err, code,
	                 "root may not make mounts here, as in a container with seccomp or without "
	                 "CAP_SYS_ADMIN: " CONTAINER_FIX);
}

int diagnose_overlay(int code, const char *type, struct error *err)
{
	if (code == ENODEV)
		return error_msg(err, code,
		                 "overlayfs is missing, and a job sees the host's directories only "
		                 "through it: run 'sudo modprobe overlay', or boot a kernel with "
		                 "CONFIG_OVERLAY_FS");
	if (code == EINVAL)
		return error_msg(
			err, code,
			"overlayfs, which keeps a job from the host's sockets, refuses this "
			"%s file system, as it does one that ignores case or is two overlays "
			"deep: use --copy, or grant single files",
			type);
	return diagnose_setup(code, "make an overlay", err);
}
