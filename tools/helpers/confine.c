#include "tools/helpers/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "fs/base/frame.h"
#include "fs/base/io.h"

enum {
	NOBODY = 65534
};

static const int allowed_calls[] = {
	SCMP_SYS(read),         SCMP_SYS(write),
	SCMP_SYS(recvmsg),      SCMP_SYS(sendmsg),
	SCMP_SYS(poll),         SCMP_SYS(ppoll),
	SCMP_SYS(close),        SCMP_SYS(brk),
	SCMP_SYS(mmap),         SCMP_SYS(mremap),
	SCMP_SYS(munmap),       SCMP_SYS(mprotect),
	SCMP_SYS(madvise),      SCMP_SYS(futex),
	SCMP_SYS(setitimer),    SCMP_SYS(getrandom),
	SCMP_SYS(getpid),       SCMP_SYS(clock_gettime),
	SCMP_SYS(exit_group),   SCMP_SYS(sigaltstack),
	SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall),
};

static int limit_memory(uint64_t memory, struct error *err)
{
	AUTO_BUFFER struct buffer pages = { 0 };
	int rc = io_read_file(AT_FDCWD, "/proc/self/statm", KIB, &pages, err);
	if (rc < 0)
		return rc;
	struct rlimit limit;
	if (getrlimit(RLIMIT_AS, &limit) < 0)
		return error_set(err, errno, "read the limit on memory");
	uint64_t mapped = strtoull(buffer_text(&pages), NULL, 10) * (uint64_t)getpagesize();
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, mapped + memory);
	return setrlimit(RLIMIT_AS, &limit) < 0 ? error_set(err, errno, "limit memory") : 0;
}

static int leave_root(struct error *err)
{
	if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
	                       setresuid(NOBODY, NOBODY, NOBODY) < 0))
		return error_set(err, errno, "leave root");
	/* Nor may a core file, or another process of that user, show what it was given. */
	return prctl(PR_SET_DUMPABLE, 0) < 0 ? error_set(err, errno, "forbid core dumps") : 0;
}

/* Other calls fail rather than kill: libc tries some that it can do without, as for a time zone. */
static int filter_calls(struct error *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	if (!filter)
		return error_oom(err);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(allowed_calls); i++)
		rc = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
	if (rc == 0)
		rc = seccomp_load(filter);
	seccomp_release(filter);
	return rc < 0 ? error_set(err, -rc, "load a seccomp filter") : 0;
}

int confine(uint64_t memory, struct error *err)
{
	int rc = limit_memory(memory, err);
	if (rc == 0)
		rc = leave_root(err);
	return rc < 0 ? rc : filter_calls(err);
}

void confine_cpu_time(unsigned seconds)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}

/* After leaving root, which would undo it. A parent that died earlier misses the greeting. */
static int end_with_parent(struct error *err)
{
	return prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ? error_set(err, errno, "watch the parent") : 0;
}

void confine_and_report_ready(uint64_t memory)
{
	struct error err;
	int rc = limit_memory(memory, &err) ?: leave_root(&err);
	rc = rc ?: end_with_parent(&err);
	rc = rc ?: filter_calls(&err);
	const char *text = rc < 0 ? err.text : "";
	if (frame_send(STDOUT_FILENO, text, strlen(text), NULL) < 0 || rc < 0)
		_exit(1);
}
