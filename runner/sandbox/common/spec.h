/* spec.h - what a sandbox is built from, and that as a message to its builder.
 *
 * Ownership: a decoded spec lasts as long as its process, which is a sandbox's own.
 * Of the policy, it has only the fields that a sandbox enforces.
 */
#pragma once

#include <jansson.h>

#include <sys/types.h>

#include "fs/base/path.h"
#include "runner/policy/policy.h"

#define INPUTS_PATH "/inputs"
#define HOME_PATH "/sandbox"
#define CA_BUNDLE_PATH "/.ca-bundle.pem" /* empty until the job has network */

enum {
	SANDBOX_GRANTS_MAX = 256,
	SANDBOX_SPACES_MAX = 64,
	SANDBOX_COMMANDS_MAX = 256,   /* running at once */
	SANDBOX_PIDS_DEFAULT = 4096,  /* ample for a build, too few to sink a host */
	SANDBOX_VARIABLES_MAX = 4096, /* in a command's `env`; each is compared with the others */
};

/* Less doesn't hold init and a shell. */
#define SANDBOX_MEMORY_MIN (4 * MIB)

/* The one directory of the store in which a job's `rootfs` may lie. */
#define ROOTFS_CACHE "rootfs-cache"

/* The two who may run commands in a residence. The first has HOME_USER_DIR. */
#define HOME_USER_NAME "user"
#define ROOT_HOME "/root"

/* Who asked for the job, as the kernel tells it. Host paths are resolved with these rights. */
struct caller {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
};

enum grant_kind {
	GRANT_INPUT,    /* read-only, opened with the caller's rights */
	GRANT_COPY,     /* opened likewise, and copied to a place where the job may write */
	GRANT_TEMPLATE, /* read-only, opened with the daemon's rights */
	GRANT_JOB,      /* read-only: another job's artifacts or checkpoint, in the mount */
};

/* A host file or directory that the job may read. */
struct grant {
	const char *source; /* absolute and canonical, as the caller sees it */
	const char *target; /* absolute, in the sandbox: /inputs/NAME, or the path given to --ro */
	uint64_t device;    /* what the caller found there, for the first two kinds: a mismatch */
	uint64_t inode;     /* means that it lives in another mount namespace */
	enum grant_kind kind;
};

/* <mount>/spaces/NAME, which the job has at /spaces/NAME. */
struct sandbox_space {
	const char *name; /* a valid id, and no other space's */
	bool read_only;
};

struct sandbox_spec {
	const char *job_id;          /* which init is told only with each command */
	const struct policy *policy; /* the effective one */
	bool require_hard_landlock;  /* the operator refuses best_effort */
	const char *rootfs;          /* the directory that the policy's paths show; NULL for "/" */
	bool operator_policy; /* the policy's paths are the operator's choice, not the caller's */
	bool networked;       /* sandbox_connect() is to follow at once */
	bool has_home_layout; /* it is laid out as a machine that somebody has a home on */
	struct caller caller;
	const struct grant *grants;
	size_t grant_count;
	const struct sandbox_space *spaces;
	size_t space_count;
	const char *workdir;   /* absolute, in the sandbox */
	const char *artifacts; /* the host path of the job's directory of the mount */
	const char *mount;     /* canonical; hidden from the job, whatever is granted */
	const char *store;     /* likewise */
};

static inline bool sandbox_spec_has_copies(const struct sandbox_spec *spec)
{
	for (size_t i = 0; i < spec->grant_count; i++)
		if (spec->grants[i].kind == GRANT_COPY)
			return true;
	return false;
}

/* How many processes and threads its commands may have. */
static inline uint64_t sandbox_pid_limit(const struct policy *policy)
{
	return policy->pids ?: SANDBOX_PIDS_DEFAULT;
}

static inline uint64_t sandbox_task_limit(const struct policy *policy)
{
	return sandbox_pid_limit(policy) + 1; /* init is one */
}

/* Who jobs are on the host: the daemon's own user or, under root, ids that nothing else uses. */
struct job_user {
	uid_t uid;
	gid_t gid;
	size_t group_count; /* it is also in this many groups, whose ids follow `gid` */
};

/* Without a cgroup: of the processes that have ended, and the memory is that of the largest. */
struct sandbox_usage {
	int64_t cpu_time; /* nanoseconds, of all its processes */
	uint64_t peak_memory;
};

/* NULL if out of memory. */
json_t *sandbox_spec_encode(const struct sandbox_spec *spec);

MUST_CHECK int sandbox_spec_decode(json_t *message, const struct sandbox_spec **out_spec,
                                   struct error *err);
