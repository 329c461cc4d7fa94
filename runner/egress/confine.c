#include "runner/egress/proxy.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/landlock.h>
#include <nss.h>
#include <resolv.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/common/landlock.h"

/* clang-format off */
static const int allowed_calls[] = {
	SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(readv), SCMP_SYS(writev), SCMP_SYS(lseek),
	SCMP_SYS(close), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(poll), SCMP_SYS(ppoll),

	SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(getsockname), SCMP_SYS(getsockopt),
	SCMP_SYS(setsockopt), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(sendto),
	SCMP_SYS(sendmsg), SCMP_SYS(sendmmsg),

	SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(mprotect),
	SCMP_SYS(madvise),

	SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
	SCMP_SYS(sched_getaffinity), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(exit),
	SCMP_SYS(exit_group), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn), SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall),

	SCMP_SYS(clock_gettime), SCMP_SYS(clock_nanosleep), SCMP_SYS(gettimeofday), SCMP_SYS(time),
	SCMP_SYS(getrandom), SCMP_SYS(uname),
};
/* clang-format on */

#define TYPE_BITS 0xf

/* Calls that are allowed where one argument, or two, have a value under a mask. */
static const struct narrow_call {
	int call;
	unsigned count;
	struct scmp_arg_cmp arguments[2];
} narrow_calls[] = {
#define MASKED(index, mask, value)                                                                 \
	{                                                                                          \
		index, SCMP_CMP_MASKED_EQ, mask, value                                             \
	}
#define EQUAL(index, value) MASKED(index, UINT32_MAX, value)
	{ SCMP_SYS(socket), 2, { EQUAL(0, AF_INET), MASKED(1, TYPE_BITS, SOCK_STREAM) } },
	{ SCMP_SYS(socket), 2, { EQUAL(0, AF_INET), MASKED(1, TYPE_BITS, SOCK_DGRAM) } },
	{ SCMP_SYS(socket), 2, { EQUAL(0, AF_INET6), MASKED(1, TYPE_BITS, SOCK_STREAM) } },
	{ SCMP_SYS(socket), 2, { EQUAL(0, AF_INET6), MASKED(1, TYPE_BITS, SOCK_DGRAM) } },
	{ SCMP_SYS(clone), 1, { MASKED(0, CLONE_THREAD, CLONE_THREAD) } },
	{ SCMP_SYS(fcntl), 1, { EQUAL(1, F_GETFL) } },
	{ SCMP_SYS(fcntl), 1, { EQUAL(1, F_SETFL) } },
	{ SCMP_SYS(ioctl), 1, { EQUAL(1, FIONREAD) } },
};

static const struct narrow_call open_to_read = {
	SCMP_SYS(openat), 1, { MASKED(2, O_ACCMODE | O_CREAT | O_TRUNC | O_PATH, O_RDONLY) }
};

/* Other sources of names would take modules and Unix sockets. */
static int settle_resolver(struct error *err)
{
	if (__nss_configure_lookup("hosts", "files dns") < 0 || res_init() < 0)
		return error_set(err, errno, "set up the resolver");
	return 0;
}

/* On top of what is mapped already, which under a sanitizer is terabytes. */
static int limit_memory(struct error *err)
{
	AUTO_BUFFER struct buffer status = { 0 };
	int rc = io_read_file(AT_FDCWD, "/proc/self/status", MIB, &status, err);
	if (rc < 0)
		return rc;
	const char *line = strstr(buffer_text(&status), "VmData:");
	struct rlimit limit;
	if (!line || getrlimit(RLIMIT_DATA, &limit) < 0)
		return error_msg(err, EIO, "the proxy can't tell how much memory it has");
	uint64_t mapped = strtoull(line + strlen("VmData:"), NULL, 10) * KIB;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, mapped + PROXY_MEMORY_MAX);
	return setrlimit(RLIMIT_DATA, &limit) < 0 ? error_set(err, errno, "limit memory") : 0;
}

static int leave_root(uid_t user, gid_t group, struct error *err)
{
	if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(group, group, group) < 0 ||
	                       setresuid(user, user, user) < 0))
		return error_set(err, errno, "leave root");
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(err, errno, "give up privileges");
	return 0;
}

/* A rule holds only for the file that was there, and a DHCP client replaces resolv.conf while jobs
 * run. So its directory is granted, though not one as broad as /run, where stores are mounted. */
static int allow_resolver_files(const struct landlock *landlock, struct error *err)
{
	int rc = landlock_allow(landlock, "/etc", LANDLOCK_READ, err);
	AUTO_FREE char *real = realpath(_PATH_RESCONF, NULL);
	if (rc < 0 || !real)
		return rc;
	char *slash = strrchr(real, '/');
	if (slash > strchrnul(real + 1, '/'))
		*slash = '\0';
	return landlock_allow(landlock, real, LANDLOCK_READ, err);
}

static int fence_files(int abi, struct error *err)
{
	struct landlock landlock;
	int rc = landlock_begin(abi, &landlock, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int ruleset = landlock.ruleset;
	landlock.rights = LANDLOCK_ACCESS_FS_READ_FILE; /* all that the rules below grant */
	return allow_resolver_files(&landlock, err) ?: landlock_enforce(&landlock, err);
}

static int allow_narrowly(scmp_filter_ctx filter, const struct narrow_call *narrow)
{
	return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, narrow->call, narrow->count,
	                              narrow->arguments);
}

/* ENOSYS, so that libc goes from clone3, whose flags a filter can't see, to clone. */
static int filter_calls(bool may_open, struct error *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	if (!filter)
		return error_oom(err);
	int rc = may_open ? allow_narrowly(filter, &open_to_read) : 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(allowed_calls); i++)
		rc = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(narrow_calls); i++)
		rc = allow_narrowly(filter, &narrow_calls[i]);
	if (rc == 0)
		rc = seccomp_load(filter);
	seccomp_release(filter);
	return rc < 0 ? error_set(err, -rc, "load a seccomp filter") : 0;
}

int proxy_confine(uid_t user, gid_t group, struct error *err)
{
	/* Without Landlock it opens no file, so libc keeps to what it read here. */
	int abi = landlock_abi(NULL);
	int rc = settle_resolver(err) ?: limit_memory(err) ?: leave_root(user, group, err);
	if (rc == 0 && abi > 0)
		rc = fence_files(abi, err);
	return rc ?: filter_calls(abi > 0, err);
}
