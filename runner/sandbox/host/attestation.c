/* attestation.c - comparing a sandbox's self-check and limits with its policy (see internal.h). */
#include "runner/sandbox/host/internal.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/sandbox/common/protocol.h"
#include "runner/sandbox/common/self_check.h"

int attestation_set_reason(struct attestation *attestation, int rc, const char *reason_code)
{
	if (rc < 0 && !*attestation->reason_code)
		(void)snprintf(attestation->reason_code, sizeof(attestation->reason_code), "%s",
		               reason_code);
	return rc;
}

int attestation_check_policy(struct attestation *attestation, struct error *err)
{
	const struct sandbox_spec *spec = attestation->spec;
	if (!spec->require_hard_landlock || !spec->policy->best_effort)
		return 0;
	int rc = error_msg(
		err, EPERM,
		"the policy's landlock.compatibility is best_effort, which this store refuses: "
		"change it to hard_requirement, or have the operator set "
		"require_hard_landlock to false in config.yaml");
	return attestation_set_reason(attestation, rc, "hard_landlock_required");
}

static uint64_t number(const struct attestation *attestation, const char *key)
{
	return (uint64_t)json_get_integer(attestation->self_check, key);
}

static bool flag(const struct attestation *attestation, const char *key)
{
	return json_get_flag(attestation->self_check, key);
}

static bool is_own_namespace(const struct attestation *attestation, const char *kind)
{
	json_int_t inside =
		json_get_integer(json_object_get(attestation->self_check, "namespaces"), kind);
	return inside != 0 && (uint64_t)inside != self_check_namespace(kind);
}

static bool policy_matches(const struct attestation *attestation)
{
	return strcmp(json_get_text_or_empty(attestation->self_check, "policy_hash"),
	              attestation->spec->policy->hash) == 0;
}

static bool namespaces_are_new(const struct attestation *attestation)
{
	for (size_t i = 0; i < NAMESPACE_KINDS; i++)
		if (!is_own_namespace(attestation, self_check_namespace_kinds[i]))
			return false;
	return true;
}

static bool has_real_root(const struct attestation *attestation)
{
	return attestation->rights.root_kind == ROOT_KIND_REAL;
}

static bool identity_matches(const struct attestation *attestation)
{
	const struct sandbox_account *user = &attestation->spec->user;
	uint64_t ids = number(attestation, "ids");
	bool names_root = ids == 2 && user->uid != 0; /* see namespaces_create_for_job() */
	bool has_right_ids = has_real_root(attestation)
	                             ? ids == (uint64_t)ACCOUNT_IDS + (user->uid >= ACCOUNT_IDS)
	                             : ids == 1 || names_root;
	return number(attestation, "uid") == user->uid && number(attestation, "gid") == user->gid &&
	       has_right_ids;
}

static bool privileges_match(const struct attestation *attestation)
{
	const struct sandbox_rights *rights = &attestation->rights;
	return number(attestation, "capabilities") == rights->of_root &&
	       number(attestation, "init_capabilities") == rights_kept_by_init(rights) &&
	       (rights->allows_sudo || flag(attestation, "no_new_privs")) &&
	       !flag(attestation, "traceable");
}

static bool root_is_read_only(const struct attestation *attestation)
{
	return sandbox_spec_is_root_writable(attestation->spec) ||
	       flag(attestation, "read_only_root");
}

static bool grants_are_isolated(const struct attestation *attestation)
{
	return flag(attestation, "isolated");
}

static bool seccomp_is_enforced(const struct attestation *attestation)
{
	return flag(attestation, "seccomp");
}

/* best_effort excuses a Landlock that is missing and was warned of, but not one that reported
 * success and has no effect. */
static bool landlock_is_enforced(const struct attestation *attestation)
{
	if (number(attestation, "landlock_abi") == 0)
		return attestation->spec->policy->best_effort && attestation->reduced;
	return flag(attestation, "landlock");
}

/* A limit may be tighter than was asked: the kernel rounds, and the daemon has its own. */
static bool is_within(uint64_t applied, uint64_t asked)
{
	return asked == 0 || (applied > 0 && applied <= asked);
}

static bool limits_are_applied(const struct attestation *attestation)
{
	const struct policy *policy = attestation->spec->policy;
	uint64_t page = (uint64_t)getpagesize();
	bool unlimited = policy->limits.memory_bytes > INT64_MAX - MIB;
	return attestation->limits.populated &&
	       is_within(number(attestation, "pids"), sandbox_pid_limit(policy)) &&
	       (!has_real_root(attestation) ||
	        is_within(attestation->limits.tasks, sandbox_task_limit(policy))) &&
	       is_within(number(attestation, "scratch"),
	                 roundup(policy->limits.scratch_bytes, page)) &&
	       (unlimited ||
	        is_within(attestation->limits.memory_bytes, policy->limits.memory_bytes)) &&
	       is_within(attestation->limits.millicpus, policy->limits.millicpus);
}

static const struct {
	bool (*passes)(const struct attestation *attestation);
	const char *reason_code;
	const char *fault;
} checks[] = {
	{ policy_matches, "policy_mismatch", "it was built from another policy" },
	{ namespaces_are_new, "namespace_mismatch", "it shares a namespace with the host" },
	{ identity_matches, "identity_mismatch", "its users or groups are not the ones asked for" },
	{ privileges_match, "privilege_mismatch",
	  "it has a privilege that it shouldn't, or could gain one" },
	{ root_is_read_only, "root_mismatch", "its root is writable" },
	{ grants_are_isolated, "root_mismatch",
	  "it shows a directory of the host without an overlay" },
	{ seccomp_is_enforced, "seccomp_mismatch",
	  "its seccomp filter lets through what it should refuse" },
	{ landlock_is_enforced, "landlock_mismatch", "Landlock lets it open a file of the host" },
	{ limits_are_applied, "limit_mismatch", "one of its limits is not in force" },
};

int attestation_verify(struct attestation *attestation, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (checks[i].passes(attestation))
			continue;
		int rc = error_msg(
			err, EPERM,
			"the sandbox failed attestation (%s): %s, though the kernel reported no "
			"error. No setting allows that: run jobfs outside the filter or emulator "
			"that answers in the kernel's place",
			checks[i].reason_code, checks[i].fault);
		return attestation_set_reason(attestation, rc, checks[i].reason_code);
	}
	return 0;
}

static json_t *describe_namespaces(const struct attestation *attestation)
{
	AUTO_JSON json_t *kinds = json_array();
	for (size_t i = 0; i < NAMESPACE_KINDS; i++)
		if (is_own_namespace(attestation, self_check_namespace_kinds[i]) &&
		    json_array_append_new(kinds, json_string(self_check_namespace_kinds[i])) < 0)
			return NULL;
	return TAKE(kinds);
}

static json_t *integer_or_null(uint64_t value)
{
	return value ? json_integer((json_int_t)value) : json_null();
}

/* clang-format off */
static json_t *describe_limits(const struct attestation *attestation)
{
	uint64_t millicpus = attestation->limits.millicpus;
	return json_pack("{s:o, s:o, s:o, s:o, s:o}",
	                 "memory", integer_or_null(attestation->limits.memory_bytes),
	                 "cpus", millicpus ? json_real((double)millicpus / 1000) : json_null(),
	                 "pids", integer_or_null(number(attestation, "pids")),
	                 "scratch", integer_or_null(number(attestation, "scratch")),
	                 "cgroup_version", integer_or_null((uint64_t)attestation->limits.version));
}

static json_t *describe_applied(const struct attestation *attestation)
{
	uint64_t abi = flag(attestation, "landlock") ? number(attestation, "landlock_abi") : 0;
	return json_pack("{s:o, s:I, s:I, s:s, s:I, s:b, s:b, s:b, s:o, s:b, s:o}",
	                 "namespaces", describe_namespaces(attestation),
	                 "uid", (json_int_t)number(attestation, "uid"),
	                 "gid", (json_int_t)number(attestation, "gid"),
	                 "root", rights_root_name(attestation->rights.root_kind),
	                 "capabilities", (json_int_t)number(attestation, "capabilities"),
	                 "no_new_privs", flag(attestation, "no_new_privs"),
	                 "read_only_root", flag(attestation, "read_only_root"),
	                 "seccomp", flag(attestation, "seccomp"),
	                 "landlock_abi", integer_or_null(abi),
	                 "unix_sockets_guarded", flag(attestation, "isolated"),
	                 "limits", describe_limits(attestation));
}

json_t *attestation_describe(const struct attestation *attestation)
{
	bool failed = *attestation->reason_code;
	AUTO_JSON json_t *data =
		json_pack("{s:s, s:s, s:s, s:i, s:s, s:s, s:s?}",
		          "status", failed ? "failed" : "succeeded",
		          "provider", "jobfs",
		          "sandbox", attestation->spec->job_id,
		          "policy_version", POLICY_VERSION,
		          "policy_hash", attestation->spec->policy->hash,
		          "assurance", failed || attestation->reduced ? "reduced" : "strict",
		          "reason_code", failed ? attestation->reason_code : NULL);
	if (attestation->self_check && json_object_update_new(data, describe_applied(attestation)) < 0)
		return NULL;
	return TAKE(data);
}
/* clang-format on */

void attestation_free(struct attestation *attestation)
{
	json_decref(TAKE(attestation->self_check));
}
