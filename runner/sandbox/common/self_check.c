#include "runner/sandbox/common/self_check.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/common/spec.h"

const char *const self_check_namespace_kinds[NAMESPACE_KINDS] = { "user", "mnt", "pid",   "net",
	                                                          "ipc",  "uts", "cgroup" };

uint64_t self_check_namespace(const char *kind)
{
	char path[32];
	(void)snprintf(path, sizeof(path), "/proc/self/ns/%s", kind);
	struct stat status;
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

int self_check_open_canary(struct error *err)
{
	static const char path[] = "/proc/filesystems";
	int canary = open(path, O_PATH | O_CLOEXEC);
	return canary < 0 ? error_set(err, errno, "open '%s'", path) : canary;
}

static json_t *namespaces(void)
{
	AUTO_JSON json_t *found = json_object();
	for (size_t i = 0; i < NAMESPACE_KINDS; i++) {
		const char *kind = self_check_namespace_kinds[i];
		if (json_object_set_new(found, kind,
		                        json_integer((json_int_t)self_check_namespace(kind))) < 0)
			return NULL;
	}
	return TAKE(found);
}

/* One set of capabilities in /proc/self/status; all of them if it is missing. */
static json_int_t capability_set(const struct buffer *status, const char *label)
{
	const char *line = strstr(buffer_text(status), label);
	return (json_int_t)(line ? strtoull(line + strlen(label), NULL, 16) : UINT64_MAX);
}

/* How many uids the sandbox has. */
static json_int_t count_ids(void)
{
	char map[256];
	procfs_read(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map));
	uint64_t total = 0, count;
	char *next = map;
	do {
		for (int column = 0; column < 3; column++) /* the third is the count */
			count = strtoull(next, &next, 10);
		total += count;
	} while (count > 0);
	return (json_int_t)total;
}

/* Makes one harmless call for each of the two BPF programs. Unfiltered, the first gives EINVAL and
 * the second succeeds. */
static bool seccomp_is_enforced(void)
{
	struct rlimit unused;
	return syscall(SYS_clone3, NULL, 0L) < 0 && errno == ENOSYS &&
	       prlimit(getpid(), RLIMIT_CORE, NULL, &unused) < 0 && errno == EPERM;
}

static bool landlock_is_enforced(int canary)
{
	struct fd_path path = fd_path(canary);
	AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
	return fd < 0 && errno == EACCES && access(path.text, R_OK) == 0;
}

/* How many tasks the job may have, not counting init. */
static json_int_t pids_allowed(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	getrlimit(RLIMIT_NPROC, &limit);
	return (json_int_t)MIN(limit.rlim_max - 1, INT64_MAX);
}

json_t *self_check_run(const char *policy_hash, int canary, int landlock_abi, bool isolated)
{
	struct statvfs root = { 0 }, scratch = { 0 };
	statvfs("/", &root);
	statvfs(HOME_PATH, &scratch);
	uint64_t scratch_bytes = scratch.f_blocks * scratch.f_frsize;
	AUTO_BUFFER struct buffer status = { 0 };
	IGNORE_RESULT(io_read_file(AT_FDCWD, "/proc/self/status", MIB, &status, NULL));
	/* The effective and ambient sets are parts of these two. */
	json_int_t held =
		capability_set(&status, "\nCapPrm:") | capability_set(&status, "\nCapInh:");
	/* clang-format off */
	return json_pack("{s:s, s:o, s:I, s:I, s:I, s:I, s:I, s:b, s:b, s:b, s:i, s:b, s:b, s:b, "
	                 "s:I, s:I}",
	                 "policy_hash", policy_hash,
	                 "namespaces", namespaces(),
	                 "uid", (json_int_t)geteuid(),
	                 "gid", (json_int_t)getegid(),
	                 "ids", count_ids(),
	                 "capabilities", capability_set(&status, "\nCapBnd:"),
	                 "init_capabilities", held,
	                 "no_new_privs", prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) == 1,
	                 "traceable", prctl(PR_GET_DUMPABLE) != 0,
	                 "seccomp", seccomp_is_enforced(),
	                 "landlock_abi", landlock_abi,
	                 "landlock", landlock_is_enforced(canary),
	                 "read_only_root", (root.f_flag & ST_RDONLY) != 0,
	                 "isolated", isolated,
	                 "pids", pids_allowed(),
	                 "scratch", (json_int_t)MIN(scratch_bytes, INT64_MAX));
	/* clang-format on */
}
