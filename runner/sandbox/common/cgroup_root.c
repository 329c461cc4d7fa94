#include "runner/sandbox/common/cgroup_root.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/procfs.h"

#define DAEMON_LEAF "jobfs-daemon"
#define SUBTREE "cgroup.subtree_control"

struct cgroup_root_name {
	char text[48];
};

/* The name of a daemon's cgroup root. It includes the pid namespace, outside which a pid means
 * nothing. For pid 0, this gives the prefix that all names of this namespace share. */
static struct cgroup_root_name name_for(pid_t daemon)
{
	struct stat namespace = { 0 };
	stat("/proc/self/ns/pid", &namespace);
	struct cgroup_root_name name;
	(void)snprintf(name.text, sizeof(name.text), "jobfs-%ju-%.0d", (uintmax_t) namespace.st_ino,
	               daemon);
	return name;
}

static int open_directory(int at, const char *path)
{
	return openat(at, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void close_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

/* The kernel removes no cgroup that holds a process. */
static bool remove_root(int parent, const char *name)
{
	CLEANUP(close_listing) DIR *jobs = io_open_listing(parent, name);
	for (const struct dirent *job; jobs && (job = readdir(jobs));)
		if (job->d_type == DT_DIR && *job->d_name != '.')
			unlinkat(dirfd(jobs), job->d_name, AT_REMOVEDIR);
	return unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

/* This process's own pid counts as dead: such a root is from an earlier process with that pid. */
static bool is_dead(pid_t pid)
{
	AUTO_CLOSE int process = pidfd_open(pid, 0);
	if (process < 0)
		return errno == ESRCH;
	return pid == getpid() || poll(&(struct pollfd){ process, POLLIN }, 1, 0) > 0;
}

static bool sweep_directory(const char *path, pid_t daemon)
{
	struct cgroup_root_name prefix = name_for(0);
	bool clear = true;
	CLEANUP(close_listing) DIR *listing = io_open_listing(AT_FDCWD, path);
	for (const struct dirent *item; listing && (item = readdir(listing));) {
		struct stat status;
		if (!text_starts(item->d_name, prefix.text) ||
		    fstatat(dirfd(listing), item->d_name, &status, 0) < 0 ||
		    status.st_uid != geteuid())
			continue;
		pid_t owner = (pid_t)strtol(item->d_name + strlen(prefix.text), NULL, 10);
		bool removed = is_dead(owner) && remove_root(dirfd(listing), item->d_name);
		clear &= removed || owner != daemon;
	}
	return clear;
}

bool cgroup_root_sweep(pid_t daemon)
{
	struct cgroup_hierarchy hierarchies[HIERARCHIES_MAX];
	bool clear = true;
	for (size_t i = cgroupfs_locate(hierarchies); i-- > 0;) {
		do
			clear &= sweep_directory(hierarchies[i].path, daemon);
		while (hierarchies[i].version == 2 && cgroupfs_move_to_parent(&hierarchies[i]));
	}
	return clear;
}

static int switch_controllers(int dir, const char *sign, unsigned controllers)
{
	AUTO_BUFFER struct buffer list = { 0 };
	return cgroupfs_write(dir, SUBTREE, "%s",
	                      cgroupfs_names(&list, controllers & CONTROLLERS_LIMITING, sign, " "));
}

/* Moving a process needs write access to cgroup.procs in the common ancestor of its two cgroups. */
static bool may_use(int dir)
{
	return faccessat(dir, ".", W_OK, AT_EACCESS) == 0 &&
	       faccessat(dir, "cgroup.procs", W_OK, AT_EACCESS) == 0;
}

static bool is_alone_in(int dir)
{
	char own[16];
	(void)snprintf(own, sizeof(own), "%d\n", getpid());
	AUTO_BUFFER struct buffer members = { 0 };
	return io_read_file(dir, "cgroup.procs", sizeof(own), &members, NULL) == 0 &&
	       strcmp(buffer_text(&members), own) == 0;
}

static void leave_leaf(int own, unsigned controllers)
{
	IGNORE_RESULT(switch_controllers(own, "-", controllers));
	IGNORE_RESULT(cgroupfs_write(own, "cgroup.procs", "0"));
	unlinkat(own, DAEMON_LEAF, AT_REMOVEDIR);
}

static bool move_to_leaf(const struct cgroup_hierarchy *hierarchy, struct cgroup_root_part *part)
{
	AUTO_CLOSE int own = open_directory(AT_FDCWD, hierarchy->path);
	unsigned controllers = cgroupfs_controllers(own, "cgroup.controllers");
	if (!controllers || !may_use(own) || !is_alone_in(own) ||
	    (mkdirat(own, DAEMON_LEAF, 0755) < 0 && errno != EEXIST))
		return false;
	if (cgroupfs_write(own, DAEMON_LEAF "/cgroup.procs", "0") < 0 ||
	    switch_controllers(own, "+", controllers) < 0) {
		leave_leaf(own, controllers);
		return false;
	}
	part->controllers = part->enabled_controllers = controllers;
	part->parent = take_fd(&own);
	return true;
}

static bool is_limited(int dir)
{
	uint64_t unused;
	return cgroupfs_read(dir, "memory.max", NULL, &unused) == 0 ||
	       cgroupfs_read(dir, "memory.high", NULL, &unused) == 0 ||
	       cgroupfs_read(dir, "cpu.max", NULL, &unused) == 0;
}

/* Finds the nearest usable ancestor with the most controllers enabled. A cgroup enables no more
 * than its parent does, so on the way up that is the last one that adds a controller. */
static void find_usable_ancestor(struct cgroup_hierarchy *hierarchy, struct cgroup_root_part *part)
{
	bool limited;
	do {
		AUTO_CLOSE int dir = open_directory(AT_FDCWD, hierarchy->path);
		unsigned controllers = cgroupfs_controllers(dir, SUBTREE);
		limited = is_limited(dir);
		if ((controllers & ~part->controllers) && may_use(dir)) {
			close_fd(&part->parent);
			part->parent = take_fd(&dir);
			part->controllers = controllers;
		}
	} while (!limited && cgroupfs_move_to_parent(hierarchy));
}

/* Limits all jobs together, which could exhaust the host even if each is within its own limits. */
static void limit_all_jobs(const struct cgroup_root_part *part)
{
	struct sysinfo machine;
	uint64_t pids, threads;
	if (part->controllers & CONTROLLER_MEMORY && sysinfo(&machine) == 0)
		IGNORE_RESULT(cgroupfs_write(
			part->dir, part->version == 2 ? "memory.max" : "memory.limit_in_bytes",
			"%" PRIu64, (uint64_t)machine.totalram * machine.mem_unit / 8 * 7));
	if (part->controllers & CONTROLLER_PIDS &&
	    cgroupfs_read(AT_FDCWD, "/proc/sys/kernel/pid_max", NULL, &pids) == 0 &&
	    cgroupfs_read(AT_FDCWD, "/proc/sys/kernel/threads-max", NULL, &threads) == 0)
		IGNORE_RESULT(
			cgroupfs_write(part->dir, "pids.max", "%" PRIu64, MIN(pids, threads) / 2));
}

static void close_part(struct cgroup_root_part *part)
{
	close_fd(&part->dir);
	if (part->parent >= 0)
		remove_root(part->parent, name_for(getpid()).text);
	if (part->enabled_controllers)
		leave_leaf(part->parent, part->enabled_controllers);
	close_fd(&part->parent);
}

static bool open_part(struct cgroup_hierarchy *hierarchy, struct cgroup_root_part *part)
{
	*part = (struct cgroup_root_part){ hierarchy->version, hierarchy->controllers, -1, -1 };
	part->list = hierarchy->list;
	if (part->version == 1)
		part->parent = open_directory(AT_FDCWD, hierarchy->path);
	else if (!move_to_leaf(hierarchy, part))
		find_usable_ancestor(hierarchy, part);

	struct cgroup_root_name name = name_for(getpid());
	if (part->parent >= 0 && mkdirat(part->parent, name.text, 0755) == 0)
		part->dir = open_directory(part->parent, name.text);
	if (part->dir < 0 ||
	    (part->version == 2 && switch_controllers(part->dir, "+", part->controllers) < 0)) {
		close_part(part);
		return false;
	}
	if (part->version == 2)
		part->controllers |= CONTROLLER_CPU_TIME;
	limit_all_jobs(part);
	return true;
}

static uint64_t smaller_limit(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : a | b;
}

struct cgroup_capacity cgroup_capacity_min(struct cgroup_capacity a, struct cgroup_capacity b)
{
	return (struct cgroup_capacity){ smaller_limit(a.memory_bytes, b.memory_bytes),
		                         smaller_limit(a.cpus, b.cpus) };
}

/* The number after `index` others in the file; 0 if there is none, or it is "max" or -1. */
static uint64_t read_limit(int dir, const char *file, int index)
{
	char text[64], *next = text;
	procfs_read(dir, file, text, sizeof(text));
	long long value;
	do
		value = strtoll(next, &next, 10);
	while (index-- > 0);
	return MAX(value, 0);
}

static struct cgroup_capacity read_capacity(const struct cgroup_hierarchy *hierarchy)
{
	AUTO_CLOSE int dir = open_directory(AT_FDCWD, hierarchy->path);
	bool v2 = hierarchy->version == 2;
	uint64_t memory = read_limit(dir, v2 ? "memory.max" : "memory.limit_in_bytes", 0);
	uint64_t quota = read_limit(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
	uint64_t period = read_limit(dir, v2 ? "cpu.max" : "cpu.cfs_period_us", v2);
	uint64_t cpus = period ? howmany(quota, period) : 0;
	return (struct cgroup_capacity){
		memory / getpagesize() < (uint64_t)get_phys_pages() ? memory : 0,
		cpus < (uint64_t)get_nprocs() ? cpus : 0,
	};
}

static struct cgroup_capacity inherit(struct cgroup_capacity capacity,
                                      struct cgroup_hierarchy hierarchy)
{
	do
		capacity = cgroup_capacity_min(capacity, read_capacity(&hierarchy));
	while (cgroupfs_move_to_parent(&hierarchy));
	return capacity;
}

void cgroup_root_open(struct cgroup_root *cgroup_root)
{
	cgroup_root_sweep(0);
	struct cgroup_hierarchy hierarchies[HIERARCHIES_MAX];
	size_t count = cgroupfs_locate(hierarchies);
	*cgroup_root = (struct cgroup_root){ 0 };
	for (size_t i = 0; i < count; i++)
		cgroup_root->inherited = inherit(cgroup_root->inherited, hierarchies[i]);
	for (size_t i = 0; i < count; i++)
		cgroup_root->count +=
			open_part(&hierarchies[i], &cgroup_root->parts[cgroup_root->count]);
}

void cgroup_root_close(struct cgroup_root *cgroup_root)
{
	while (cgroup_root->count > 0)
		close_part(&cgroup_root->parts[--cgroup_root->count]);
}

const struct cgroup_root_part *cgroup_root_find(const struct cgroup_root *cgroup_root,
                                                enum cgroup_controller controller)
{
	for (size_t i = 0; i < cgroup_root->count; i++)
		if (cgroup_root->parts[i].controllers & controller)
			return &cgroup_root->parts[i];
	return NULL;
}

int cgroup_root_missing_error(unsigned missing, struct error *err)
{
	AUTO_BUFFER struct buffer list = { 0 };
	const char *fix =
		geteuid() == 0
			? "run jobfsd alone in a writable cgroup that has it, as a service with "
			  "Delegate=yes does"
			: "run 'jobfs stop', and start it as root or in a delegated cgroup, "
			  "as with 'systemctl --user enable --now jobfs' "
			  "or 'systemd-run --user --scope jobfs mount'";
	return error_msg(err, EOPNOTSUPP, "the daemon can make no cgroup for %s: %s",
	                 cgroupfs_names(&list, missing, "", ", "), fix);
}
