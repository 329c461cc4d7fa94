#include "runner/sandbox/common/namespaces.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grp.h>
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

static int write_process_file(const char *process, const char *name, const char *text)
{
	char path[64];
	(void)snprintf(path, sizeof(path), "/proc/%s/%s", process, name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
	return fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
}

static int write_maps(const struct id_maps *maps, const char *process)
{
	if (maps->users.failed || maps->groups.failed)
		return -ENOMEM;
	return write_process_file(process, "uid_map", buffer_text(&maps->users))
	               ?: write_process_file(process, "gid_map", buffer_text(&maps->groups));
}

int id_maps_write(const struct id_maps *maps, const char *process)
{
	return write_process_file(process, "setgroups", "deny") ?: write_maps(maps, process);
}

void id_maps_free(struct id_maps *maps)
{
	buffer_free(&maps->users);
	buffer_free(&maps->groups);
}

static void add_extent(struct buffer *map, uint32_t first, uint32_t first_outside, uint32_t count)
{
	if (count > 0)
		buffer_printf(map, "%u %u %u\n", first, first_outside, count);
}

void id_maps_add(struct id_maps *maps, uid_t uid, const gid_t *gids, size_t gid_count,
                 struct job_user outside)
{
	add_extent(&maps->users, uid, outside.uid, 1);
	for (size_t i = 0; i < gid_count; i++)
		add_extent(&maps->groups, gids[i], outside.gid + i, 1);
}

void id_maps_add_range(struct id_maps *maps, uint32_t first, uint32_t first_outside, uint32_t count)
{
	add_extent(&maps->users, first, first_outside, count);
	add_extent(&maps->groups, first, first_outside, count);
}

int namespaces_map_ids(const char *process, uid_t uid, const gid_t *gids, size_t gid_count,
                       struct job_user outside)
{
	CLEANUP(id_maps_free) struct id_maps maps = { 0 };
	id_maps_add(&maps, uid, gids, gid_count, outside);
	return id_maps_write(&maps, process);
}

/* Maps `own` to `own_outside`, and every other id of the sandbox into the range. */
static void add_range(struct buffer *map, uint32_t own, uint32_t own_outside, uint32_t id_range)
{
	add_extent(map, 0, id_range, MIN(own, ACCOUNT_IDS));
	add_extent(map, own, own_outside, 1);
	if (own < ACCOUNT_IDS)
		add_extent(map, own + 1, id_range + own + 1, ACCOUNT_IDS - own - 1);
}

/* The gid that the sandbox sees for the first of a job_user's supplementary groups. */
static gid_t first_extra_group(const struct sandbox_account *job)
{
	return MAX(job->gid + 1, ACCOUNT_IDS);
}

struct mapped_ids namespaces_mapped_ids(struct job_user user, const struct sandbox_account *job,
                                        const struct sandbox_account *account)
{
	if (!user.id_range)
		return (struct mapped_ids){ { account->uid, account->uid },
			                    { account->gid, account->gid } };
	return (struct mapped_ids){ { 0, MAX(job->uid, ACCOUNT_IDS - 1) },
		                    { 0, first_extra_group(job) + user.group_count - 1 } };
}

static int map_child(pid_t child, struct job_user user, const struct sandbox_account *account)
{
	char process[16];
	(void)snprintf(process, sizeof(process), "%d", child);
	CLEANUP(id_maps_free) struct id_maps maps = { 0 };
	if (!user.id_range) {
		id_maps_add(&maps, account->uid, &account->gid, 1, user);
		add_extent(&maps.users, 0, ID_RANGE_START, account->uid != 0);
		add_extent(&maps.groups, 0, ID_RANGE_START, account->gid != 0);
		return id_maps_write(&maps, process);
	}
	add_range(&maps.users, account->uid, user.uid, user.id_range);
	add_range(&maps.groups, account->gid, user.gid, user.id_range);
	add_extent(&maps.groups, first_extra_group(account), user.gid + 1, user.group_count);
	return write_maps(&maps, process);
}

/* Only a process outside may map more than one id. It tells the child how that went. */
static int fork_and_map_child(struct job_user user, const struct sandbox_account *account,
                              unsigned long flags, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int read_end = ends[0], write_end = ends[1];
	pid_t pid = namespaces_fork(flags);
	if (pid < 0)
		return diagnose_clone(errno, err);
	int rc = pid > 0 ? map_child(pid, user, account) : 0;
	if (pid > 0) {
		IGNORE_RESULT(io_write_all(write_end, &rc, sizeof(rc)));
		return pid;
	}
	close_fd(&write_end);
	if (read(read_end, &rc, sizeof(rc)) != sizeof(rc))
		rc = -ESRCH;
	return rc < 0 ? diagnose_setup(-rc, "map the sandbox's users", err) : 0;
}

/* A process may open its own maps only while it is dumpable. */
static int fork_and_map_self(struct job_user user, const struct sandbox_account *account,
                             unsigned long flags, struct error *err)
{
	pid_t pid = namespaces_fork(flags);
	if (pid != 0)
		return pid < 0 ? diagnose_clone(errno, err) : pid;
	int rc = prctl(PR_SET_DUMPABLE, 1L) < 0
	                 ? -errno
	                 : namespaces_map_ids("self", account->uid, &account->gid, 1, user);
	if (prctl(PR_SET_DUMPABLE, 0L) < 0)
		rc = -errno;
	return rc < 0 ? diagnose_setup(-rc, "map the sandbox's user", err) : 0;
}

static int create(struct job_user user, const struct sandbox_account *account, bool shows_root,
                  unsigned long flags, struct error *err)
{
	int rc = identity_become_to_map(user, user.id_range || shows_root, err);
	if (rc < 0)
		return rc;
	if (user.id_range || (shows_root && identity_can_map_ids()))
		return fork_and_map_child(user, account, flags, err);
	return fork_and_map_self(user, account, flags, err);
}

int namespaces_create(struct job_user user, const struct sandbox_account *account,
                      unsigned long more_flags, struct error *err)
{
	return create(user, account, false, ALL_NAMESPACES | more_flags, err);
}

/* A faked root could not change a file in its overlay that a second id owns. */
int namespaces_create_for_job(struct job_user user, const struct sandbox_spec *spec,
                              struct error *err)
{
	bool shows_root = identity_can_show_root() && !sandbox_spec_has_overlay(spec);
	return create(user, &spec->user, shows_root, ALL_NAMESPACES | CLONE_PARENT, err);
}

int namespaces_set_groups(struct job_user user, const struct sandbox_account *job,
                          const struct sandbox_account *account)
{
	gid_t groups[ACCOUNT_GROUPS_MAX + JOB_GROUPS_MAX];
	memcpy(groups, account->groups, account->group_count * sizeof(gid_t));
	for (size_t i = 0; i < user.group_count; i++)
		groups[account->group_count + i] = first_extra_group(job) + i;
	return setgroups(account->group_count + user.group_count, groups);
}

static int raise_loopback(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };
	return fd < 0 ? -1 : ioctl(fd, SIOCSIFFLAGS, &request);
}

/* The process is never dumpable again, which keeps the job from tracing init or reaching its
 * descriptors and memory through /proc. */
int namespaces_set_up(struct job_user user, const struct sandbox_account *account,
                      struct error *err)
{
	static const char no_domain[] = "(none)";
	if ((user.id_range && namespaces_set_groups(user, account, account) < 0) ||
	    prctl(PR_SET_DUMPABLE, 0L) < 0)
		return diagnose_setup(errno, "become the sandbox's user", err);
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

/* /proc/sys/net shows the settings of the opener's network namespace. */
void namespaces_allow_low_ports(void)
{
	write_process_file("sys", "net/ipv4/ip_unprivileged_port_start", "0");
}

int namespaces_mount_proc(const char *path, struct error *err)
{
	if (mount("proc", path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return diagnose_proc(errno, err);
	return 0;
}
