/* confine.c - confines the proxy: its user, its memory, the files that it may read and its system
 * calls. */
#include "runner/egress/proxy.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <nss.h>
#include <resolv.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/landlock.h"
#include "runner/sandbox/common/privileges.h"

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
static const struct conditional_syscall conditional_calls[] = {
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
	/* This row is the last, so that filter_calls() can leave it out. */
	{ SCMP_SYS(openat), 1, { MASKED(2, O_ACCMODE | O_CREAT | O_TRUNC | O_PATH, O_RDONLY) } },
};

/* Limits the resolver to /etc/hosts and DNS, and has it read its settings. Other sources of names
 * would need modules and Unix sockets. */
static int init_resolver(struct error *err)
{
	if (__nss_configure_lookup("hosts", "files dns") < 0 || res_init() < 0)
		return error_set(err, errno, "set up the resolver");
	return 0;
}

static int drop_privileges(uid_t user, gid_t group, struct error *err)
{
	int rc = privileges_drop(user, group, err);
	if (rc == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_set(err, errno, "give up privileges");
	return rc;
}

/* A Landlock rule holds only for the file that was there, and a DHCP client replaces resolv.conf
 * while jobs run. So its directory is granted, unless that is as broad as /run, where stores are
 * mounted. */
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

static int restrict_files(int abi, struct error *err)
{
	struct landlock landlock;
	int rc = landlock_begin(abi, &landlock, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int ruleset = landlock.ruleset;
	landlock.rights = LANDLOCK_ACCESS_FS_READ_FILE; /* all that the rules below grant */
	return allow_resolver_files(&landlock, err) ?: landlock_enforce(&landlock, err);
}

/* Other calls fail with ENOSYS, so that libc falls back from clone3, whose flags a filter can't
 * see, to clone. */
static int filter_calls(bool may_open, struct error *err)
{
	struct syscall_allowlist list = {
		.denied_errno = ENOSYS,
		.numbers = allowed_calls,
		.count = ARRAY_SIZE(allowed_calls),
		.conditional = conditional_calls,
		.conditional_count = ARRAY_SIZE(conditional_calls) - (may_open ? 0 : 1),
	};
	return privileges_filter_syscalls(&list, err);
}

int proxy_confine(uid_t user, gid_t group, struct error *err)
{
	int abi = landlock_abi(NULL);
	int rc = init_resolver(err);
	if (rc < 0)
		return rc;
	rc = privileges_limit_memory(RLIMIT_DATA, PROXY_MEMORY_MAX, err);
	if (rc < 0)
		return rc;
	rc = drop_privileges(user, group, err);
	if (rc < 0)
		return rc;
	/* Without Landlock the proxy may open no file, so the resolver keeps what it has read. */
	if (abi <= 0)
		return filter_calls(false, err);
	return restrict_files(abi, err) ?: filter_calls(true, err);
}
