#include "tools/helpers/confine.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "fs/base/frame.h"
#include "runner/sandbox/common/privileges.h"

/* The call that fills libc's struct stat from a descriptor, and takes no path. */
#ifdef SYS_fstat64
#define SYS_FSTAT SYS_fstat64
#else
#define SYS_FSTAT SYS_fstat
#endif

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
	SCMP_SYS(pread64),      SYS_FSTAT,
};

static int drop_privileges(uint64_t memory, struct error *err)
{
	int rc = privileges_limit_memory(RLIMIT_AS, memory, err);
	return rc < 0 ? rc : privileges_drop(PRIVILEGES_NOBODY, PRIVILEGES_NOBODY, err);
}

/* Other calls fail rather than kill: libc tries some that it can do without, as for a time zone. */
static int filter_calls(struct error *err)
{
	struct syscall_allowlist list = {
		.denied_errno = EPERM,
		.numbers = allowed_calls,
		.count = ARRAY_SIZE(allowed_calls),
	};
	return privileges_filter_syscalls(&list, err);
}

int confine(uint64_t memory, struct error *err)
{
	return drop_privileges(memory, err) ?: filter_calls(err);
}

void confine_cpu_time(unsigned seconds)
{
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}

int confine_fstat(int fd, struct stat *out_status)
{
	return (int)syscall(SYS_FSTAT, fd, out_status);
}

/* The death signal is set after dropping root, which would clear it. If the parent died before
 * that, the next write to it fails. */
int confine_to_parent_lifetime(uint64_t memory, struct error *err)
{
	int rc = drop_privileges(memory, err);
	if (rc < 0)
		return rc;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return error_set(err, errno, "watch the parent");
	return filter_calls(err);
}

void confine_and_report_ready(uint64_t memory)
{
	struct error err;
	int rc = confine_to_parent_lifetime(memory, &err);
	const char *text = rc < 0 ? err.text : "";
	if (frame_send(STDOUT_FILENO, text, strlen(text), NULL) < 0 || rc < 0)
		_exit(1);
}
