/* spec.h - what a sandbox is built from, and its encoding as a message to the builder process.
 *
 * Ownership: a decoded spec is never freed: it lasts as long as the sandbox's process does.
 * Its policy has no network and no allow_extensions, which a sandbox doesn't enforce.
 */
#pragma once

#include <jansson.h>

#include <sys/types.h>

#include "fs/base/path.h"
#include "runner/policy/policy.h"
#include "runner/sandbox/common/accounts.h"
#include "runner/spec/job_spec.h"

#define INPUTS_PATH "/inputs"
#define HOME_PATH "/sandbox"
#define CA_BUNDLE_PATH "/.ca-bundle.pem" /* empty until the job has network */
#define CA_STORES_PATH "/.ca"            /* see ca_files.h */

/* In an image, the value of SYSTEM_WGETRC. GNU Wget takes no CA bundle from a variable. */
#define WGETRC_PATH "/etc/jobfs.wgetrc"

/* The variables that a job with network gets: its proxy, the hosts that need none, and
 * CA_BUNDLE_PATH. */
#define PROXY_VARIABLES "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"
#define NO_PROXY_VARIABLES "no_proxy", "NO_PROXY"
#define CA_BUNDLE_VARIABLES                                                                        \
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",                 \
		"NODE_EXTRA_CA_CERTS", "DENO_CERT", "PIP_CERT", "AWS_CA_BUNDLE",                   \
		"CARGO_HTTP_CAINFO", "npm_config_cafile"

enum {
	SANDBOX_COMMANDS_MAX = 256 /* running at once */
};

/* Who asked for the job, as the kernel reports it. Host paths are resolved with these rights. */
struct caller {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
};

struct sandbox_spec {
	const char *job_id;          /* not encoded: init gets it with each command */
	const struct policy *policy; /* the effective one */
	bool require_hard_landlock;  /* the operator refuses best_effort */
	const char *rootfs;          /* the directory that the policy's paths show; NULL for "/" */
	bool is_rootfs_layer; /* `rootfs` is from the mount: the layer of a template's tarball */
	bool operator_policy; /* the policy's paths are the operator's choice, not the caller's */
	bool networked;       /* the daemon calls sandbox_connect() right away */
	struct caller caller;
	const struct grant *grants;
	size_t grant_count;
	const struct sandbox_space *spaces;
	size_t space_count;
	const char *workdir;   /* absolute, in the sandbox */
	const char *artifacts; /* the host path of the job's directory of the mount */
	const char *mount;     /* canonical; hidden from the job, whatever is granted */
	const char *store;     /* canonical, and hidden like `mount` */

	const char *artifacts_dir; /* canonical: where the artifacts are shown too; or NULL */

	/* Host paths from the mount. With either, the root is an overlay, and `rootfs` is NULL. */
	const char *const *layers; /* the frozen trees, top first and ended by NULL; or NULL */
	const char *writable_root; /* the directory that holds upper/ and work/; or NULL */
	bool has_image; /* if not, the one layer that there may be has only a job's changes */

	struct sandbox_account user; /* whom commands run as, unless they name another user */
	bool has_fake_root; /* without an overlay, a command may run as a root that has no powers */
	bool allow_sudo;    /* the operator lets a job with an overlay gain its root's rights */
};

/* Whether the job has an image or a writable root. */
static inline bool sandbox_spec_has_overlay(const struct sandbox_spec *spec)
{
	return spec->layers || spec->writable_root;
}

/* A policy file with a read_only list leaves only its read_write paths writable. */
static inline bool sandbox_spec_is_root_writable(const struct sandbox_spec *spec)
{
	return spec->writable_root && !spec->policy->limits_paths;
}

static inline bool sandbox_spec_has_copies(const struct sandbox_spec *spec)
{
	for (size_t i = 0; i < spec->grant_count; i++)
		if (spec->grants[i].kind == GRANT_COPY)
			return true;
	return false;
}

/* How many processes and threads a sandbox's commands may have. */
static inline uint64_t sandbox_pid_limit(const struct policy *policy)
{
	return policy->limits.pids ?: SANDBOX_PIDS_DEFAULT;
}

static inline uint64_t sandbox_task_limit(const struct policy *policy)
{
	return sandbox_pid_limit(policy) + 1; /* one more for init */
}

/* Who jobs are on the host: the daemon's own user or, under root, ids that nothing else uses. */
struct job_user {
	uid_t uid;
	gid_t gid;
	size_t group_count; /* supplementary groups, whose ids follow `gid` */
	uint32_t id_range;  /* with a real root, every other id n is id_range + n; otherwise 0 */
};

/* What a sandbox's processes have used. Without a cgroup it counts only those that have ended, and
 * peak_memory is that of the largest one. */
struct sandbox_usage {
	int64_t cpu_time; /* nanoseconds, of all processes together */
	uint64_t peak_memory;
};

/* NULL if out of memory. */
json_t *sandbox_spec_encode(const struct sandbox_spec *spec);

MUST_CHECK int sandbox_spec_decode(json_t *message, const struct sandbox_spec **out_spec,
                                   struct error *err);
