#include "runner/sandbox/common/privileges.h"

#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fs/base/io.h"

int privileges_limit_memory(int resource, uint64_t extra, struct error *err)
{
	AUTO_BUFFER struct buffer status = { 0 };
	int rc = io_read_file(AT_FDCWD, "/proc/self/status", MIB, &status, err);
	if (rc < 0)
		return rc;
	const char *label = resource == RLIMIT_AS ? "VmSize:" : "VmData:";
	const char *line = strstr(buffer_text(&status), label);
	struct rlimit limit;
	if (!line || getrlimit(resource, &limit) < 0)
		return error_msg(err, EIO, "the process can't tell how much memory it has");
	uint64_t mapped = strtoull(line + strlen(label), NULL, 10) * KIB;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, mapped + extra);
	return setrlimit(resource, &limit) < 0 ? error_set(err, errno, "limit memory") : 0;
}

int privileges_drop(uid_t user, gid_t group, struct error *err)
{
	if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(group, group, group) < 0 ||
	                       setresuid(user, user, user) < 0))
		return error_set(err, errno, "leave root");
	return prctl(PR_SET_DUMPABLE, 0) < 0 ? error_set(err, errno, "forbid core dumps") : 0;
}

static int add_rules(scmp_filter_ctx filter, const struct syscall_allowlist *list)
{
	for (size_t i = 0; i < list->count; i++) {
		int rc = seccomp_rule_add(filter, SCMP_ACT_ALLOW, list->numbers[i], 0);
		if (rc < 0)
			return rc;
	}
	for (size_t i = 0; i < list->conditional_count; i++) {
		const struct conditional_syscall *call = &list->conditional[i];
		int rc = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call->number, call->count,
		                                call->conditions);
		if (rc < 0)
			return rc;
	}
	return 0;
}

int privileges_filter_syscalls(const struct syscall_allowlist *list, struct error *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(list->denied_errno));
	if (!filter)
		return error_oom(err);
	int rc = add_rules(filter, list) ?: seccomp_load(filter);
	seccomp_release(filter);
	return rc < 0 ? error_set(err, -rc, "load a seccomp filter") : 0;
}
