/* rights.h - what root is inside a sandbox, and which capabilities its processes hold.
 *
 * Every capability here is one in the sandbox's user namespace, and counts for nothing outside it.
 * The calls that change the calling process need it to have one thread.
 */
#pragma once

#include "runner/sandbox/common/spec.h"

enum root_kind {
	ROOT_KIND_NONE,  /* one id, and no capability even if that id is 0 */
	ROOT_KIND_FAKED, /* one id: as 0 it passes modes, and changes of owner or user do nothing */
	ROOT_KIND_REAL,  /* ACCOUNT_IDS ids, and a root that has power over them */
};

struct sandbox_rights {
	enum root_kind root_kind;
	uint64_t of_root; /* the capabilities of uid 0, and the bounding set of every process */
	uint64_t of_user; /* those of the job's user: `of_root` or none */
	uint64_t of_init; /* what init uses besides, and what no command or fileops process keeps */
	bool allows_sudo; /* no_new_privs is off */
	bool nests_users; /* a command that names another user gets a user namespace of its own */
};

/* `id_range` is that of the daemon's job_user. Only a job with ROOT_KIND_REAL uses it. */
struct sandbox_rights rights_of_sandbox(const struct sandbox_spec *spec, uint32_t id_range);

const char *rights_root_name(enum root_kind kind);

/* All that init has in its permitted set. */
uint64_t rights_kept_by_init(const struct sandbox_rights *rights);

/* In a process that has every capability in a new user namespace: ensures that no exec gives more
 * than the rights allow, and keeps only `permitted`, of which it uses `effective`. */
MUST_CHECK int rights_confine(const struct sandbox_rights *rights, uint64_t permitted,
                              uint64_t effective, struct error *err);
