/* sandbox.h - the daemon's handle on one sandbox and the init process inside it.
 *
 * Ownership: sandbox_create() hands you the sandbox and sandbox_destroy() ends it; NULL is fine.
 *            Arguments are borrowed for the call.
 * Locking:   one thread at a time for each sandbox.
 * No call touches the mount or any other path that a caller names: other processes do that.
 */
#pragma once

#include "runner/policy/policy.h"
#include "runner/sandbox/launcher.h"

enum {
	SANDBOX_GRANTS_MAX = 256,
	SANDBOX_SPACES_MAX = 64,
	SANDBOX_VARIABLES_MAX = 4096, /* in a command's `env`; each is compared with the others */
};

struct sandbox;

/* Who asked for the job, as the kernel tells it. Host paths are resolved with these rights. */
struct caller {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
};

/* A host file or directory that the job may read. */
struct grant {
	const char *source; /* absolute and canonical, as the caller sees it */
	const char *target; /* absolute, in the sandbox: /inputs/NAME, or the path given to --ro */
	uint64_t device;    /* what the caller found there: a mismatch means that it */
	uint64_t inode;     /* lives in another mount namespace */
};

/* <mount>/spaces/NAME, which the job has at /spaces/NAME. */
struct sandbox_space {
	const char *name; /* a valid id, and no other space's */
	bool read_only;
};

struct sandbox_spec {
	const char *job_id;
	const struct policy *policy;
	bool operator_policy; /* the policy's paths are the operator's choice, not the caller's */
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

struct sandbox_command {
	const char *const *argv;
	const char *const *env; /* K=V, added to the clean environment and overriding it */
	int stdio[3];           /* pipes */
};

struct sandbox_exit {
	int code;          /* as a shell gives it: 128+N for signal N, 126 and 127 for exec */
	bool others_alive; /* the command left processes behind */
};

/* Returns once the sandbox is confined and ready for a command, or with -ECANCELED as soon as
 * cancel_fd (-1 for none) is readable. A failure says what to change, and leaves nothing. */
MUST_CHECK int sandbox_create(struct launcher *launcher, const struct sandbox_spec *spec,
                              int cancel_fd, struct sandbox **out_sandbox, struct error *err);

/* What the caller should be told, a line each, NULL-terminated. */
const char *const *sandbox_warnings(const struct sandbox *sandbox);

/* Whether best_effort let a part of the policy go unenforced. Not every warning means that. */
bool sandbox_is_reduced(const struct sandbox *sandbox);

/* The inode number of /proc/PID/ns/pid for every process in the sandbox. */
uint64_t sandbox_pid_namespace(const struct sandbox *sandbox);

/* Starts the command in the working directory. One that can't be executed says why on its
 * stderr and exits with 126 or 127. */
MUST_CHECK int sandbox_start(struct sandbox *sandbox, const struct sandbox_command *command,
                             struct error *err);

/* Never waits: 1 once the command has ended, 0 while it runs, negative if init was lost.
 * Call it before each poll() on sandbox_fd(), which is readable when it is worth calling again. */
MUST_CHECK int sandbox_check_exit(struct sandbox *sandbox, struct sandbox_exit *out_exit,
                                  struct error *err);
int sandbox_fd(const struct sandbox *sandbox);

/* Signals the command's process group, as a terminal would. */
void sandbox_signal(struct sandbox *sandbox, int signal);

/* Has init make one request of the mount, and waits for that until a steady deadline. On true,
 * the daemon's threads have taken up every request that the kernel had queued before the call. */
bool sandbox_ping_mount(struct sandbox *sandbox, int64_t deadline);

/* Kills every process and returns when the last is gone. */
void sandbox_destroy(struct sandbox *sandbox);
