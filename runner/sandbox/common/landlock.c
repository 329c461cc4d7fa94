#include "runner/sandbox/common/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"

/* Debian 12's header stops at ABI 2, so what came later is spelled out here. */
#define ACCESS(name) LANDLOCK_ACCESS_FS_##name
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_IOCTL_DEV (1ULL << 15)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_UNIX_SOCKET (1ULL << 0)
#define SCOPE_SIGNAL (1ULL << 1)

struct ruleset_attributes {
	uint64_t handled_access_fs;
	uint64_t handled_access_net;
	uint64_t scoped;
};

enum {
	ABI_OLDEST = 2, /* before REFER, every rename between directories fails with EXDEV */
};

static const struct {
	int abi;
	uint64_t rights;
	uint64_t scopes;
} additions[] = {
	{ ABI_OLDEST, .rights = (ACCESS(REFER) << 1) - 1 },
	{ 3, .rights = ACCESS_TRUNCATE },
	{ 5, .rights = ACCESS_IOCTL_DEV },
	{ 6, .scopes = SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL },
	{ 9, .rights = ACCESS_RESOLVE_UNIX },
};

/* RESOLVE_UNIX is granted nowhere: sockets that the job itself made don't need it. */
static const uint64_t rights_for[] = {
	[LANDLOCK_READ] = ACCESS(READ_FILE) | ACCESS(READ_DIR) | ACCESS(EXECUTE),
	[LANDLOCK_WRITE] = ACCESS(WRITE_FILE) | ACCESS_TRUNCATE | ACCESS_IOCTL_DEV,
	[LANDLOCK_READ_WRITE] = ~(ACCESS(MAKE_CHAR) | ACCESS(MAKE_BLOCK) | ACCESS_RESOLVE_UNIX),
};

int landlock_abi(struct error *err)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0L, LANDLOCK_CREATE_RULESET_VERSION);
	if (abi >= ABI_OLDEST)
		return (int)abi;
	if (abi >= 0)
		return error_msg(
			err, EOPNOTSUPP,
			"this kernel's Landlock (ABI %ld) is too old: boot Linux 6.1 or later",
			abi);
	if (errno == EOPNOTSUPP)
		return error_msg(err, EOPNOTSUPP,
		                 "Landlock is turned off: add 'landlock' to the lsm= list on the "
		                 "kernel's command line");
	return error_msg(err, EOPNOTSUPP,
	                 "Landlock is missing: boot Linux 6.1 or later with "
	                 "CONFIG_SECURITY_LANDLOCK, and let a container's seccomp filter pass it");
}

int landlock_begin(int abi, struct landlock *out_landlock, struct error *err)
{
	/* An older kernel accepts a longer struct as long as the rest of it is zero. */
	struct ruleset_attributes attributes = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(additions) && additions[i].abi <= abi; i++) {
		attributes.handled_access_fs |= additions[i].rights;
		attributes.scoped |= additions[i].scopes;
	}
	long ruleset = syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
	if (ruleset < 0)
		return error_set(err, errno, "create a Landlock ruleset");
	*out_landlock = (struct landlock){ (int)ruleset, attributes.handled_access_fs };
	return 0;
}

int landlock_allow(const struct landlock *landlock, const char *path, enum landlock_use use,
                   struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
	struct landlock_path_beneath_attr rule = { rights_for[use] & landlock->rights, fd };
	if (fd < 0 || syscall(SYS_landlock_add_rule, landlock->ruleset, LANDLOCK_RULE_PATH_BENEATH,
	                      &rule, 0) < 0)
		return error_set(err, errno, "add a Landlock rule for '%s'", path);
	return 0;
}

int landlock_enforce(const struct landlock *landlock, struct error *err)
{
	if (syscall(SYS_landlock_restrict_self, landlock->ruleset, 0) < 0)
		return error_set(err, errno, "enforce the Landlock ruleset");
	return 0;
}
