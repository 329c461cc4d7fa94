#include "runner/sandbox/common/namespaces.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/common/identity.h"

#define ALL_NAMESPACES                                                                             \
	(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
	 CLONE_NEWCGROUP)

/* Not clone3(), which the seccomp filters of containers and service managers often hide. */
pid_t namespaces_fork(unsigned long flags)
{
	return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}

int namespaces_check_root(struct error *err)
{
	if (!identity_is_root())
		return 0;
	AUTO_CLOSE int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	return context < 0 ? diagnose_root(errno, err) : 0;
}

int namespaces_create(struct job_user user, unsigned long more_flags, struct error *err)
{
	int rc = identity_become(user, err);
	if (rc < 0)
		return rc;
	pid_t pid = namespaces_fork(ALL_NAMESPACES | more_flags);
	return pid < 0 ? diagnose_clone(errno, err) : pid;
}

static int write_process_file(const char *process, const char *name, const char *text)
{
	char path[64];
	(void)snprintf(path, sizeof(path), "/proc/%s/%s", process, name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
}

int namespaces_map_ids(const char *process, uid_t uid, const gid_t *gids, size_t gid_count,
                       struct job_user outside)
{
	AUTO_BUFFER struct buffer users = { 0 }, groups = { 0 };
	buffer_printf(&users, "%u %u 1\n", uid, outside.uid);
	for (size_t i = 0; i < gid_count; i++)
		buffer_printf(&groups, "%u %zu 1\n", gids[i], outside.gid + i);
	if (users.failed || groups.failed)
		return -ENOMEM;
	int rc = write_process_file(process, "setgroups", "deny");
	if (rc < 0)
		return rc;
	rc = write_process_file(process, "uid_map", buffer_text(&users));
	return rc < 0 ? rc : write_process_file(process, "gid_map", buffer_text(&groups));
}

/* A process may open its own maps only while it is dumpable. After this it never is again, which
 * keeps the job from tracing init or reaching its descriptors and memory through /proc. */
static int map_own_ids(struct job_user user, uid_t uid, gid_t gid)
{
	if (prctl(PR_SET_DUMPABLE, 1L) < 0)
		return -errno;
	int rc = namespaces_map_ids("self", uid, &gid, 1, user);
	return prctl(PR_SET_DUMPABLE, 0L) < 0 ? -errno : rc;
}

static int raise_loopback(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };
	return fd < 0 ? -1 : ioctl(fd, SIOCSIFFLAGS, &request);
}

int namespaces_set_up(struct job_user user, uid_t uid, gid_t gid, struct error *err)
{
	static const char no_domain[] = "(none)";
	int rc = map_own_ids(user, uid, gid);
	if (rc < 0)
		return diagnose_setup(-rc, "map the sandbox's user", err);
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return diagnose_setup(errno, "make the sandbox's mounts private", err);
	if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0 ||
	    setdomainname(no_domain, strlen(no_domain)) < 0)
		return diagnose_setup(errno, "set the sandbox's host name", err);
	if (raise_loopback() < 0)
		return diagnose_setup(errno, "bring up the sandbox's loopback", err);
	return 0;
}

void namespaces_add_addresses(void)
{
	AUTO_CLOSE int v4 = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	AUTO_CLOSE int v6 = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_in own = { AF_INET, .sin_addr = { inet_addr(SANDBOX_ADDRESS) } };
	struct ifreq alias = { .ifr_name = "lo:0" };
	memcpy(&alias.ifr_addr, &own, sizeof(own));
	ioctl(v4, SIOCSIFADDR, &alias);
	struct in6_ifreq link_local = { .ifr6_prefixlen = 128,
		                        .ifr6_ifindex = (int)if_nametoindex("lo") };
	inet_pton(AF_INET6, "fe80::1", &link_local.ifr6_addr);
	ioctl(v6, SIOCSIFADDR, &link_local);
}

int namespaces_mount_proc(const char *path, struct error *err)
{
	if (mount("proc", path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return diagnose_proc(errno, err);
	return 0;
}
