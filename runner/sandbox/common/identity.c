#include "runner/sandbox/common/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"

/* Ids for jobs under root, best first. One lies above what useradd, /etc/subuid and systemd's
 * containers hand out. The other is for a daemon in a container with only 65536 ids, from the
 * range that Debian reserves and systemd leaves unused. */
static const uint32_t job_ids[] = { 1900000000, 65521 };

enum {
	NOGROUP_ID = 65534
};

/* For writing another process's id maps, which belong to root unless it is dumpable. */
#define MAPPING_CAPABILITIES (CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(DAC_OVERRIDE))

/* The kernel allows a map 340 lines of 33 bytes. */
#define ID_MAP_BYTES_MAX (16 * KIB)

/* In a sandbox's user namespace getuid() gives the job's user, which may be 0 under any daemon. */
static bool is_daemons_root;

__attribute__((constructor)) static void note_starting_user(void)
{
	is_daemons_root = getuid() == 0;
}

bool identity_is_root(void)
{
	return is_daemons_root;
}

static bool ids_exist(const char *map_path, uint32_t id, uint32_t count)
{
	AUTO_BUFFER struct buffer map = { 0 };
	if (io_read_file(AT_FDCWD, map_path, ID_MAP_BYTES_MAX, &map, NULL) < 0 || !map.data)
		return true; /* a kernel without user namespaces, which is diagnosed later */
	for (char *next = map.data;;) {
		uint64_t range[3]; /* first id, first id outside, count */
		for (size_t i = 0; i < ARRAY_SIZE(range); i++)
			range[i] = strtoull(next, &next, 10);
		if (range[2] == 0)
			return false;
		if (id >= range[0] && id - range[0] + count <= range[2])
			return true;
	}
}

static bool users_and_groups_exist(uint32_t id, uint32_t count)
{
	return ids_exist("/proc/self/uid_map", id, count) &&
	       ids_exist("/proc/self/gid_map", id, count);
}

int identity_job_user(struct job_user *out_user, struct error *err)
{
	if (!identity_is_root()) {
		*out_user = (struct job_user){ geteuid(), getegid() };
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(job_ids); i++) {
		uint32_t id = job_ids[i];
		if (users_and_groups_exist(id, 1)) {
			*out_user = (struct job_user){ id, id };
			return 0;
		}
	}
	return error_msg(err, EINVAL,
	                 "jobfs runs as root of a user namespace that has no id to spare for "
	                 "jobs: map 65536 ids into it, or run jobfs as an ordinary user");
}

/* RLIMIT_NPROC counts each uid apart, so only a cgroup limits the processes of many users. */
int identity_id_range(const struct cgroup_root *cgroup_root, uint32_t *out_range, struct error *err)
{
	if (!identity_is_root())
		return error_msg(err, EPERM, "the daemon isn't root's");
	if (!cgroup_root_find(cgroup_root, CONTROLLER_PIDS))
		return error_msg(err, EOPNOTSUPP, "there is no pids cgroup");
	if (!users_and_groups_exist(ID_RANGE_START, ACCOUNT_IDS))
		return error_msg(err, EINVAL,
		                 "the daemon's user namespace lacks the %d ids from %d",
		                 ACCOUNT_IDS, ID_RANGE_START);
	*out_range = ID_RANGE_START;
	return 0;
}

bool identity_can_show_root(void)
{
	static int exists = -1; /* the launcher's children inherit the answer */
	if (!identity_is_root())
		return false;
	if (exists < 0)
		exists = users_and_groups_exist(0, ID_RANGE_START + 1);
	return exists;
}

void identity_add_groups(struct job_user *user, const struct caller *caller)
{
	if (!identity_is_root() || caller->uid == 0)
		return;
	size_t count = 0;
	for (size_t i = 0; i < caller->group_count; i++)
		count += caller->groups[i] != caller->gid;
	count = MIN(count, user->gid < NOGROUP_ID ? NOGROUP_ID - 1 - user->gid : JOB_GROUPS_MAX);
	while (count > 0 && !ids_exist("/proc/self/gid_map", user->gid + count, 1))
		count--;
	user->group_count = count;
}

int identity_limit_capabilities(uint64_t permitted, uint64_t effective)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (syscall(SYS_capget, &header, sets) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		sets[i].permitted &= (uint32_t)(permitted >> (32 * i));
		sets[i].effective = sets[i].permitted & (uint32_t)(effective >> (32 * i));
		sets[i].inheritable = 0;
	}
	return (int)syscall(SYS_capset, &header, sets);
}

bool identity_can_map_ids(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[0].effective & MAPPING_CAPABILITIES) == MAPPING_CAPABILITIES;
}

/* The kernel forgets the parent-death signal whenever a process changes its ids. */
static int death_signal(void)
{
	int signal = 0;
	prctl(PR_GET_PDEATHSIG, &signal);
	return signal;
}

/* Changes the effective ids and not just the file system ids, or capabilities such as
 * CAP_SYS_PTRACE would stay in force. */
int identity_assume_caller(const struct caller *caller, struct error *err)
{
	int signal = death_signal();
	bool failed = identity_is_root()
	                      ? setgroups(caller->group_count, caller->groups) < 0 ||
	                                setegid(caller->gid) < 0 || seteuid(caller->uid) < 0
	                      : identity_limit_capabilities(UINT64_MAX, 0) < 0;
	if (failed || prctl(PR_SET_PDEATHSIG, signal) < 0)
		return error_set(err, errno, "take the rights of user %u", caller->uid);
	return 0;
}

int identity_restore(struct error *err)
{
	int signal = death_signal();
	bool failed = identity_is_root()
	                      ? seteuid(0) < 0 || setegid(getgid()) < 0 || setgroups(0, NULL) < 0
	                      : identity_limit_capabilities(UINT64_MAX, UINT64_MAX) < 0;
	if (failed || prctl(PR_SET_PDEATHSIG, signal) < 0)
		return error_set(err, errno, "take back the daemon's rights");
	return 0;
}

int identity_assume_to_mount(const struct caller *caller, struct error *err)
{
	int rc = identity_assume_caller(caller, err);
	if (rc == 0 && identity_limit_capabilities(UINT64_MAX, CAPABILITY(SYS_ADMIN)) < 0)
		rc = error_set(err, errno, "keep the right to mount as user %u", caller->uid);
	return rc;
}

struct caller identity_of_job(struct job_user user, gid_t groups[JOB_GROUPS_MAX])
{
	for (size_t i = 0; i < user.group_count; i++)
		groups[i] = user.gid + 1 + i;
	return (struct caller){ user.uid, user.gid, groups, user.group_count };
}

/* This comes before the user namespace is made, because the kernel charges what is used inside one
 * (inotify watches, pending signals) to its creator, and a job must not use up root's share. */
int identity_become_to_map(struct job_user user, bool maps_ids, struct error *err)
{
	if (!identity_is_root())
		return 0;
	uint64_t kept = CAPABILITY(SYS_ADMIN) | (maps_ids ? MAPPING_CAPABILITIES : 0);
	gid_t groups[JOB_GROUPS_MAX];
	struct caller job = identity_of_job(user, groups);
	if (prctl(PR_SET_KEEPCAPS, 1) < 0 || setgroups(job.group_count, job.groups) < 0 ||
	    setresgid(user.gid, user.gid, user.gid) < 0 ||
	    setresuid(user.uid, user.uid, user.uid) < 0 ||
	    identity_limit_capabilities(kept, kept) < 0)
		return error_set(err, errno, "become the jobs' user %u", user.uid);
	is_daemons_root = false;
	return 0;
}

int identity_become(struct job_user user, struct error *err)
{
	return identity_become_to_map(user, false, err);
}
