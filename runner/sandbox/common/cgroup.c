#include "runner/sandbox/common/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "fs/base/units.h"

#define REMOVAL_TIMEOUT SECOND

enum {
	/* Room for init, and for the builder and the copy reader, which may not have exited yet.
	 * The exact limit is RLIMIT_NPROC, which doesn't count those two. */
	SPARE_PIDS = 3,
	PIDS_MAX = 1 << 22,              /* the most that pids.max takes */
	MICROSECONDS_PER_MILLICPU = 100, /* in the period of 100 ms that a new cgroup has */
};

/* The job's cgroup for one controller. */
struct cgroup_dir {
	int dir; /* -1 if there is none */
	bool v2;
};

static struct cgroup_dir find_dir(const struct cgroup *cgroup, enum cgroup_controller controller)
{
	for (size_t i = 0; i < cgroup->count; i++)
		if (cgroup->cgroup_root->parts[i].controllers & controller)
			return (struct cgroup_dir){ cgroup->dirs[i],
				                    cgroup->cgroup_root->parts[i].version == 2 };
	return (struct cgroup_dir){ -1 };
}

static const char *memory_file(struct cgroup_dir where)
{
	return where.v2 ? "memory.max" : "memory.limit_in_bytes";
}

static const char *cpu_file(struct cgroup_dir where)
{
	return where.v2 ? "cpu.max" : "cpu.cfs_quota_us";
}

static int require_controller(const struct cgroup_root *cgroup_root,
                              enum cgroup_controller controller, const char *name,
                              struct error *err)
{
	if (cgroup_root_find(cgroup_root, controller))
		return 0;
	int rc = cgroup_root_missing_error(controller, err);
	return error_wrap(
		err, rc, "the limit that --%s or the policy's limits.%s asks for can't be enforced",
		name, name);
}

static int check_limits(const struct cgroup_root *cgroup_root, const struct policy *policy,
                        struct error *err)
{
	if (policy->limits.memory_bytes && policy->limits.memory_bytes < SANDBOX_MEMORY_MIN)
		return error_msg(err, ERANGE,
		                 "no command can run in %s of memory: raise --memory or the "
		                 "policy's limits.memory to %s or more",
		                 size_format(policy->limits.memory_bytes).text,
		                 size_format(SANDBOX_MEMORY_MIN).text);
	int rc = policy->limits.memory_bytes
	                 ? require_controller(cgroup_root, CONTROLLER_MEMORY, "memory", err)
	                 : 0;
	if (rc < 0 || !policy->limits.millicpus)
		return rc;
	return require_controller(cgroup_root, CONTROLLER_CPU, "cpus", err);
}

/* Also forbids swap, which would be a way round the limit. The swap files are missing where the
 * kernel doesn't account for swap. */
static int limit_memory(struct cgroup_dir where, uint64_t bytes, struct error *err)
{
	int rc = cgroupfs_write(where.dir, memory_file(where), "%" PRIu64, bytes);
	if (rc < 0)
		return error_set(err, -rc, "set the limit on memory");
	rc = where.v2 ? cgroupfs_write(where.dir, "memory.swap.max", "0")
	              : cgroupfs_write(where.dir, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes);
	if (rc == -ENOENT)
		rc = where.v2 ? 0 : cgroupfs_write(where.dir, "memory.swappiness", "0");
	return rc < 0 ? error_set(err, -rc, "keep the job out of swap") : 0;
}

static int limit_cpu(struct cgroup_dir where, uint64_t millicpus, struct error *err)
{
	int rc = cgroupfs_write(where.dir, cpu_file(where), "%" PRIu64,
	                        millicpus * MICROSECONDS_PER_MILLICPU);
	if (rc == -EINVAL && !where.v2)
		return error_msg(err, EINVAL,
		                 "the daemon's own cgroup has fewer than %s CPUs: lower --cpus or "
		                 "the policy's limits.cpus",
		                 cpus_format(millicpus).text);
	return rc < 0 ? error_set(err, -rc, "set the limit on CPUs") : 0;
}

int cgroup_limit_tasks(const struct cgroup *cgroup, uint64_t tasks, struct error *err)
{
	int dir = find_dir(cgroup, CONTROLLER_PIDS).dir;
	int rc = dir < 0 ? 0 : cgroupfs_write(dir, "pids.max", "%" PRIu64, MIN(tasks, PIDS_MAX));
	return rc < 0 ? error_set(err, -rc, "set the limit on processes") : 0;
}

static int set_limits(const struct cgroup *cgroup, const struct policy *policy, struct error *err)
{
	int rc = cgroup_limit_tasks(cgroup, sandbox_pid_limit(policy) + SPARE_PIDS, err);
	if (rc < 0)
		return rc;
	if (policy->limits.memory_bytes)
		rc = limit_memory(find_dir(cgroup, CONTROLLER_MEMORY), policy->limits.memory_bytes,
		                  err);
	if (rc == 0 && policy->limits.millicpus)
		rc = limit_cpu(find_dir(cgroup, CONTROLLER_CPU), policy->limits.millicpus, err);
	return rc;
}

static int add_part(struct cgroup *cgroup, struct error *err)
{
	int parent = cgroup->cgroup_root->parts[cgroup->count].dir;
	int rc = mkdirat(parent, cgroup->name, 0755);
	if (rc < 0 && (errno == ENOENT || errno == ENODEV))
		return error_msg(err, ENOENT,
		                 "something has removed the daemon's cgroup: run 'jobfs stop' and "
		                 "try again");
	if (rc < 0)
		return error_set(err, errno, "make the job's cgroup");
	int dir = openat(parent, cgroup->name, O_PATH | O_CLOEXEC);
	cgroup->dirs[cgroup->count++] = dir;
	return dir < 0 ? error_set(err, errno, "open the job's cgroup") : 0;
}

static atomic_uint jobs_on_cpu[CPU_SETSIZE];

/* Takes one of the candidates that have the fewest jobs. The search starts at random, so that
 * several daemons don't prefer the same CPUs. */
static int take_cpu(const cpu_set_t *candidates)
{
	int start = (int)arc4random_uniform(CPU_COUNT(candidates));
	for (;;) {
		unsigned fewest = UINT_MAX;
		int best = 0;
		for (int i = 0; i < CPU_SETSIZE; i++) {
			int cpu = (start + i) % CPU_SETSIZE;
			unsigned jobs = jobs_on_cpu[cpu];
			if (CPU_ISSET(cpu, candidates) && jobs < fewest) {
				fewest = jobs;
				best = cpu;
			}
		}
		if (atomic_compare_exchange_strong(&jobs_on_cpu[best], &fewest, fewest + 1))
			return best;
	}
}

static void take_cpus(struct cgroup *cgroup, uint64_t wanted)
{
	cpu_set_t candidates;
	if (!wanted || sched_getaffinity(0, sizeof(candidates), &candidates) < 0)
		return;
	for (wanted = MIN(wanted, (uint64_t)CPU_COUNT(&candidates)); wanted > 0; wanted--) {
		int cpu = take_cpu(&candidates);
		CPU_CLR(cpu, &candidates);
		CPU_SET(cpu, &cgroup->cpus);
	}
}

static void release_cpus(struct cgroup *cgroup)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cgroup->cpus))
			jobs_on_cpu[cpu]--;
	CPU_ZERO(&cgroup->cpus);
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_root *cgroup_root, const char *job_id,
                  const struct policy *policy, struct error *err)
{
	static atomic_uint serial; /* a job id can be reused while its old cgroup is stuck */
	*cgroup = (struct cgroup){ cgroup_root, .oom_file = -1 };
	(void)snprintf(cgroup->name, sizeof(cgroup->name), "%u-%s", ++serial, job_id);
	int rc = check_limits(cgroup_root, policy, err);
	while (rc == 0 && cgroup->count < cgroup_root->count)
		rc = add_part(cgroup, err);
	if (rc < 0)
		return rc;
	struct cgroup_dir memory = find_dir(cgroup, CONTROLLER_MEMORY);
	if (memory.dir >= 0)
		cgroup->oom_file =
			openat(memory.dir, memory.v2 ? "memory.events" : "memory.oom_control",
		               O_RDONLY | O_CLOEXEC);
	take_cpus(cgroup, cgroup_job_capacity(cgroup, policy).cpus);
	return set_limits(cgroup, policy, err);
}

struct cgroup_capacity cgroup_job_capacity(const struct cgroup *cgroup, const struct policy *policy)
{
	struct cgroup_capacity own = { policy->limits.memory_bytes,
		                       howmany(policy->limits.millicpus, 1000) };
	return cgroup_capacity_min(own, cgroup->cgroup_root->inherited);
}

json_t *cgroup_hierarchies(const struct cgroup *cgroup)
{
	const char *lists[HIERARCHIES_MAX + 1] = { NULL };
	for (size_t i = 0; i < cgroup->count; i++)
		lists[i] = cgroup->cgroup_root->parts[i].list.text;
	return wire_from_vector(lists);
}

/* Moving a process through cgroup.procs waits for every CPU, 10 ms or more. So this opens v1's
 * `tasks`, through which a thread moves itself, and v2's directory, which clone3() forks into. */
int cgroup_open_fds(const struct cgroup *cgroup, struct wire_fds *cgroup_fds, struct error *err)
{
	for (size_t i = 0; i < cgroup->count; i++) {
		int fd = cgroup->cgroup_root->parts[i].version == 2
		                 ? openat(cgroup->dirs[i], ".", O_RDONLY | O_CLOEXEC)
		                 : openat(cgroup->dirs[i], "tasks", O_WRONLY | O_CLOEXEC);
		if (fd < 0)
			return error_set(err, errno, "open the job's cgroup");
		cgroup_fds->fd[cgroup_fds->count++] = fd;
	}
	return 0;
}

static bool is_directory(int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
}

pid_t cgroup_fork(const struct wire_fds *cgroup_fds)
{
	for (size_t i = 0; i < cgroup_fds->count; i++) {
		if (!is_directory(cgroup_fds->fd[i]))
			continue;
		struct clone_args into = { CLONE_INTO_CGROUP, .exit_signal = SIGCHLD,
			                   .cgroup = (uint64_t)cgroup_fds->fd[i] };
		pid_t pid = (pid_t)syscall(SYS_clone3, &into, sizeof(into));
		if (pid >= 0 || errno != ENOSYS) /* which a container's seccomp filter may give */
			return pid;
	}
	return fork();
}

int cgroup_join(const struct wire_fds *cgroup_fds, struct error *err)
{
	for (size_t i = 0; i < cgroup_fds->count; i++) {
		int fd = cgroup_fds->fd[i], rc = 0;
		if (!is_directory(fd))
			rc = io_write_all(fd, "0", 1);
		else if (cgroupfs_read(fd, "cgroup.procs", NULL, &(uint64_t){ 0 }) < 0)
			rc = cgroupfs_write(fd, "cgroup.procs", "0");
		if (rc < 0)
			return error_set(err, -rc, "enter the job's cgroup");
	}
	return 0;
}

static uint64_t read_or(struct cgroup_dir where, const char *file, const char *key,
                        uint64_t fallback)
{
	uint64_t value;
	return where.dir >= 0 && cgroupfs_read(where.dir, file, key, &value) == 0 ? value
	                                                                          : fallback;
}

struct cgroup_limits cgroup_read_limits(const struct cgroup *cgroup)
{
	struct cgroup_dir memory = find_dir(cgroup, CONTROLLER_MEMORY),
			  cpu = find_dir(cgroup, CONTROLLER_CPU);
	struct cgroup_limits limits = {
		.memory_bytes = read_or(memory, memory_file(memory), NULL, 0),
		.millicpus = read_or(cpu, cpu_file(cpu), NULL, 0) / MICROSECONDS_PER_MILLICPU,
		.tasks = read_or(find_dir(cgroup, CONTROLLER_PIDS), "pids.max", NULL, 0),
		.populated = true,
	};
	if (limits.memory_bytes > INT64_MAX - MIB) /* v1's way to say "max" */
		limits.memory_bytes = 0;
	for (size_t i = 0; i < cgroup->count; i++) {
		limits.version = MAX(limits.version, cgroup->cgroup_root->parts[i].version);
		limits.populated &=
			cgroupfs_read(cgroup->dirs[i], "cgroup.procs", NULL, &(uint64_t){ 0 }) == 0;
	}
	return limits;
}

void cgroup_read_usage(const struct cgroup *cgroup, struct sandbox_usage *usage)
{
	struct cgroup_dir memory = find_dir(cgroup, CONTROLLER_MEMORY),
			  cpu = find_dir(cgroup, CONTROLLER_CPU_TIME);
	usage->peak_memory =
		read_or(memory, memory.v2 ? "memory.peak" : "memory.max_usage_in_bytes", NULL,
	                usage->peak_memory);
	uint64_t time = cpu.v2 ? read_or(cpu, "cpu.stat", "usage_usec", 0) * 1000
	                       : read_or(cpu, "cpuacct.usage", NULL, 0);
	usage->cpu_time = (int64_t)time ?: usage->cpu_time;
}

uint64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
	if (cgroup->count == 0)
		return 0;
	struct cgroupfs_text events = cgroupfs_load(cgroup->oom_file);
	uint64_t kills;
	return cgroupfs_find(&events, "oom_kill", &kills) == 0 ? kills : 0;
}

void cgroup_unthrottle(const struct cgroup *cgroup)
{
	struct cgroup_dir cpu = find_dir(cgroup, CONTROLLER_CPU);
	if (cpu.dir >= 0)
		IGNORE_RESULT(cgroupfs_write(cpu.dir, cpu_file(cpu), "%s", cpu.v2 ? "max" : "-1"));
}

/* A process that has ended may count as a member for a moment more. */
static bool remove_part(int parent, const char *name, int64_t deadline)
{
	while (unlinkat(parent, name, AT_REMOVEDIR) < 0) {
		if (errno != EBUSY || clock_steady() >= deadline)
			return errno == ENOENT;
		usleep(500);
	}
	return true;
}

bool cgroup_remove(struct cgroup *cgroup)
{
	int64_t deadline = clock_steady() + REMOVAL_TIMEOUT;
	bool removed = true;
	release_cpus(cgroup);
	if (cgroup->count > 0)
		close_fd(&cgroup->oom_file);
	while (cgroup->count > 0) {
		close_fd(&cgroup->dirs[--cgroup->count]);
		removed &= remove_part(cgroup->cgroup_root->parts[cgroup->count].dir, cgroup->name,
		                       deadline);
	}
	return removed;
}
