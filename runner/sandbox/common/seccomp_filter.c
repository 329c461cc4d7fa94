#include "runner/sandbox/common/seccomp_filter.h"

#include <assert.h>
#include <linux/filter.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/command_tag.h"
#include "runner/sandbox/common/procfs.h"

enum {
	BINARY_TREE = 2, /* as SCMP_FLTATR_CTL_OPTIMIZE: loads four times as fast as a list */
};

/* The listed calls that libseccomp 2.5.4 may have no name for. From 424 on, x86-64 and arm64 have
 * the same numbers. */
static const struct {
	const char *name;
	int number;
} recent_calls[] = {
	{ "cachestat", 451 },  { "fchmodat2", 452 },  { "map_shadow_stack", 453 },
	{ "futex_wake", 454 }, { "futex_wait", 455 }, { "futex_requeue", 456 },
	{ "mseal", 462 },
};

/* Calls that are refused when an argument has a certain value. */
static const struct {
	int call;
	unsigned argument;
	uint32_t value;
} refused_values[] = {
	/* Typing into a terminal */
	{ SCMP_SYS(ioctl), 1, TIOCSTI },
	{ SCMP_SYS(ioctl), 1, TIOCLINUX },
	/* Starving init, which has the job's uid */
	{ SCMP_SYS(prlimit64), 0, INIT_PID },
	{ SCMP_SYS(sched_setaffinity), 0, INIT_PID },
	{ SCMP_SYS(sched_setscheduler), 0, INIT_PID },
	{ SCMP_SYS(sched_setattr), 0, INIT_PID },
	{ SCMP_SYS(sched_setparam), 0, INIT_PID },
	{ SCMP_SYS(setpriority), 1, INIT_PID }, /* as a process, or as a group */
	{ SCMP_SYS(setpriority), 0, PRIO_USER },
	{ SCMP_SYS(ioprio_set), 1, INIT_PID },
	{ SCMP_SYS(ioprio_set), 0, IOPRIO_WHO_USER },
};

/* The calls that can make a user namespace. Every other kind of namespace needs a capability, which
 * no command has outside a user namespace of its own. */
static const int namespace_calls[] = { SCMP_SYS(clone), SCMP_SYS(unshare) };

static const int socket_calls[] = { SCMP_SYS(socket), SCMP_SYS(socketpair) };

/* The network namespace confines these families. It doesn't confine vsock or Bluetooth, and the
 * rest are kernel code that no job needs. */
static bool family_allowed(unsigned family)
{
	return family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
}

/* The kernel ignores the upper half of an int argument, so a comparison must too. */
static struct scmp_arg_cmp int_equals(unsigned argument, uint32_t value)
{
	return SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value);
}

static int refuse_if(scmp_filter_ctx context, int call, int code, struct scmp_arg_cmp condition)
{
	return seccomp_rule_add_array(context, SCMP_ACT_ERRNO(code), call, 1, &condition);
}

static int refuse_families(scmp_filter_ctx context, int call)
{
	int rc = refuse_if(context, call, EAFNOSUPPORT, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
	for (unsigned family = 0; rc == 0 && family < AF_NETLINK; family++)
		if (!family_allowed(family))
			rc = refuse_if(context, call, EAFNOSUPPORT, SCMP_A0(SCMP_CMP_EQ, family));
	if (rc < 0)
		return rc;
	/* Of netlink, only what getifaddrs() and getaddrinfo() use. */
	return seccomp_rule_add(context, SCMP_ACT_ERRNO(EPROTONOSUPPORT), call, 2,
	                        SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
	                        SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
}

static int add_namespace_rules(scmp_filter_ctx context)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(namespace_calls); i++)
		rc = refuse_if(context, namespace_calls[i], EPERM,
		               SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
	return rc;
}

static int add_nesting_rules(scmp_filter_ctx context)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(refused_values); i++)
		rc = refuse_if(context, refused_values[i].call, EPERM,
		               int_equals(refused_values[i].argument, refused_values[i].value));
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(socket_calls); i++)
		rc = refuse_families(context, socket_calls[i]);
	return rc;
}

static int add_argument_rules(scmp_filter_ctx context)
{
	return add_nesting_rules(context) ?: add_namespace_rules(context);
}

static int add_command_rules(scmp_filter_ctx context)
{
	int rc =
		refuse_if(context, SCMP_SYS(setrlimit), EPERM, int_equals(0, COMMAND_TAG_RESOURCE));
	if (rc < 0)
		return rc;
	rc = seccomp_rule_add(context, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(pidfd_getfd), 0);
	if (rc < 0)
		return rc;
	rc = add_namespace_rules(context);
	if (rc < 0)
		return rc;
	return seccomp_rule_add(context, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64), 2,
	                        int_equals(1, COMMAND_TAG_RESOURCE), SCMP_A2(SCMP_CMP_NE, 0));
}

/* A negative number for a call that this architecture doesn't have. */
static int resolve_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(recent_calls); i++)
		if (strcmp(recent_calls[i].name, name) == 0)
			return recent_calls[i].number;
	int number = seccomp_syscall_resolve_name(name);
	assert(number != __NR_SCMP_ERROR); /* a misspelled name, or one for `recent_calls` */
	return number;
}

static int add_names(scmp_filter_ctx context, const char *names, uint32_t action)
{
	AUTO_FREE char *copy = strdup(names);
	if (!copy)
		return -ENOMEM;
	for (char *rest = copy, *name; (name = strsep(&rest, " "));) {
		int call = resolve_name(name);
		int rc = call < 0 ? 0 : seccomp_rule_add(context, action, call, 0);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int add_name_rules(scmp_filter_ctx context)
{
	int rc = add_names(context, seccomp_syscalls_allowed, SCMP_ACT_ALLOW);
	return rc < 0 ? rc : add_names(context, seccomp_syscalls_denied, SCMP_ACT_ERRNO(EPERM));
}

static int add_faked_rules(scmp_filter_ctx context)
{
	return add_names(context, seccomp_syscalls_faked, SCMP_ACT_ERRNO(0));
}

/* libseccomp 2.5 exports only to a descriptor. */
static int export_program(scmp_filter_ctx context, struct buffer *program)
{
	AUTO_CLOSE int fd = memfd_create("seccomp", MFD_CLOEXEC);
	if (fd < 0)
		return -errno;
	int rc = seccomp_export_bpf(context, fd);
	if (rc < 0)
		return rc;
	off_t size = lseek(fd, 0, SEEK_CUR);
	if (size < 0 || !buffer_reserve(program, (size_t)size))
		return -ENOMEM;
	if (pread(fd, program->data, (size_t)size, 0) != size)
		return -EIO;
	program->size = (size_t)size;
	return 0;
}

static int set_attributes(scmp_filter_ctx context)
{
	/* Another architecture's calls, such as i386's on x86-64, have other numbers. */
	int rc = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	return rc ?: seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);
}

static int compile(uint32_t default_action, int (*add_rules)(scmp_filter_ctx),
                   struct buffer *program)
{
	scmp_filter_ctx context = seccomp_init(default_action);
	if (!context)
		return -ENOSYS;
	int rc = set_attributes(context) ?: add_rules(context);
	if (rc == 0)
		rc = export_program(context, program);
	seccomp_release(context);
	return rc;
}

static int explain(int code, const char *action, struct error *err)
{
	if (code == ENOMEM)
		return error_oom(err);
	char scratch[128];
	return error_msg(err, code,
	                 "the seccomp filter can't be %s (%s): boot a kernel with "
	                 "CONFIG_SECCOMP_FILTER, and let a container's own filter pass seccomp()",
	                 action, strerror_r(code, scratch, sizeof(scratch)));
}

/* Unknown calls fail with ENOSYS and not EPERM, or glibc would not fall back from a call that is
 * newer than the lists. */
int seccomp_filter_compile(struct seccomp_filter *filter, struct error *err)
{
	const struct {
		uint32_t default_action;
		int (*add_rules)(scmp_filter_ctx);
		struct buffer *program;
	} parts[] = {
		{ SCMP_ACT_ERRNO(ENOSYS), add_name_rules, &filter->by_name },
		{ SCMP_ACT_ALLOW, add_argument_rules, &filter->by_argument },
		{ SCMP_ACT_ALLOW, add_nesting_rules, &filter->by_argument_nesting },
		{ SCMP_ACT_ALLOW, add_command_rules, &filter->for_command },
		{ SCMP_ACT_ALLOW, add_faked_rules, &filter->for_faked_root },
	};
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(parts); i++)
		rc = compile(parts[i].default_action, parts[i].add_rules, parts[i].program);
	return rc < 0 ? explain(-rc, "compiled", err) : 0;
}

static long load(const struct buffer *program)
{
	struct sock_fprog header = {
		.len = (unsigned short)BUFFER_COUNT(program, struct sock_filter),
		.filter = BUFFER_ITEMS(program, struct sock_filter),
	};
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &header);
}

int seccomp_filter_load(const struct seccomp_filter *filter, bool nests_users, struct error *err)
{
	if (load(&filter->by_name) < 0 ||
	    load(nests_users ? &filter->by_argument_nesting : &filter->by_argument) < 0)
		return explain(errno, "loaded", err);
	return 0;
}

/* The calls that take ids, with a letter for each argument: a uid, a gid, or neither. */
static const struct {
	uint32_t call;
	const char *arguments;
} id_calls[] = {
#ifdef SYS_chown
	{ SYS_chown, "-ug" },   { SYS_lchown, "-ug" },
#endif
	{ SYS_fchown, "-ug" },  { SYS_fchownat, "--ug" }, { SYS_setuid, "u" },
	{ SYS_setreuid, "uu" }, { SYS_setresuid, "uuu" }, { SYS_setgid, "g" },
	{ SYS_setregid, "gg" }, { SYS_setresgid, "ggg" },
};

/* An id of -1 means "unchanged". The load takes the argument's lower half, as the kernel does. */
static void append_id_rule(struct buffer *program, uint32_t call, size_t argument,
                           struct id_span mapped)
{
	const struct sock_filter rule[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 5),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
		         offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UINT32_MAX, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, mapped.last, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, mapped.first, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	buffer_append(program, rule, sizeof(rule));
}

/* These rules differ for each user, and libseccomp would take too long to compile them. They go in
 * front of a compiled program, which every other call falls through to. */
static void append_id_rules(struct buffer *program, const struct mapped_ids *ids)
{
	for (size_t i = 0; i < ARRAY_SIZE(id_calls); i++) {
		const char *arguments = id_calls[i].arguments;
		for (size_t j = 0; arguments[j]; j++)
			if (arguments[j] != '-')
				append_id_rule(program, id_calls[i].call, j,
				               arguments[j] == 'u' ? ids->uids : ids->gids);
	}
}

int seccomp_filter_load_for_command(const struct seccomp_filter *filter,
                                    const struct mapped_ids *ids, bool is_faked_root,
                                    struct error *err)
{
	AUTO_BUFFER struct buffer program = { 0 };
	if (!is_faked_root)
		append_id_rules(&program, ids);
	buffer_append(&program, filter->for_command.data, filter->for_command.size);
	if (program.failed)
		return error_oom(err);
	if (load(&program) < 0 || (is_faked_root && load(&filter->for_faked_root) < 0))
		return explain(errno, "loaded", err);
	return 0;
}

void seccomp_filter_free(struct seccomp_filter *filter)
{
	buffer_free(&filter->by_name);
	buffer_free(&filter->by_argument);
	buffer_free(&filter->by_argument_nesting);
	buffer_free(&filter->for_command);
	buffer_free(&filter->for_faked_root);
}
