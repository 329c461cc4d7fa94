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

static bool holds_policy(const struct attestation *it)
{
	return strcmp(json_get_text_or_empty(it->self_check, "policy_hash"),
	              it->spec->policy->hash) == 0;
}

static bool holds_namespaces(const struct attestation *it)
{
	for (size_t i = 0; i < NAMESPACE_KINDS; i++)
		if (!is_own_namespace(it, self_check_namespace_kinds[i]))
			return false;
	return true;
}

static bool holds_identity(const struct attestation *it)
{
	return number(it, "uid") == it->spec->policy->uid &&
	       number(it, "gid") == it->spec->policy->gid;
}

static bool holds_privileges(const struct attestation *it)
{
	return number(it, "capabilities") == 0 && flag(it, "no_new_privs") &&
	       !flag(it, "traceable");
}

static bool holds_root(const struct attestation *it)
{
	return flag(it, "read_only_root");
}

static bool holds_isolation(const struct attestation *it)
{
	return flag(it, "isolated");
}

static bool holds_seccomp(const struct attestation *it)
{
	return flag(it, "seccomp");
}

/* best_effort excuses a Landlock that is missing and was warned of, not one that is feigned. */
static bool holds_landlock(const struct attestation *it)
{
	if (number(it, "landlock_abi") == 0)
		return it->spec->policy->best_effort && it->reduced;
	return flag(it, "landlock");
}

/* A limit may be tighter than was asked: the kernel rounds, and the daemon has its own. */
static bool is_within(uint64_t applied, uint64_t asked)
{
	return asked == 0 || (applied > 0 && applied <= asked);
}

static bool holds_limits(const struct attestation *it)
{
	const struct policy *policy = it->spec->policy;
	uint64_t page = (uint64_t)getpagesize();
	bool boundless = policy->memory_bytes > INT64_MAX - MIB;
	return it->limits.populated && is_within(number(it, "pids"), sandbox_pid_limit(policy)) &&
	       is_within(number(it, "scratch"), roundup(policy->scratch_bytes, page)) &&
	       (boundless || is_within(it->limits.memory_bytes, policy->memory_bytes)) &&
	       is_within(it->limits.millicpus, policy->millicpus);
}

static const struct {
	bool (*holds)(const struct attestation *it);
	const char *reason_code;
	const char *fault;
} checks[] = {
	{ holds_policy, "policy_mismatch", "it was built from another policy" },
	{ holds_namespaces, "namespace_mismatch", "it shares a namespace with the host" },
	{ holds_identity, "identity_mismatch",
	  "its user or group is not that of the policy's process section" },
	{ holds_privileges, "privilege_mismatch", "it has a privilege, or could gain one" },
	{ holds_root, "root_mismatch", "its root is writable" },
	{ holds_isolation, "root_mismatch", "it shows a directory of the host without an overlay" },
	{ holds_seccomp, "seccomp_mismatch",
	  "its seccomp filter lets through what it should refuse" },
	{ holds_landlock, "landlock_mismatch", "Landlock lets it open a file of the host" },
	{ holds_limits, "limit_mismatch", "one of its limits is not in force" },
};

int attestation_verify(struct attestation *attestation, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (checks[i].holds(attestation))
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

static json_t *describe_namespaces(const struct attestation *it)
{
	AUTO_JSON json_t *kinds = json_array();
	for (size_t i = 0; i < NAMESPACE_KINDS; i++)
		if (is_own_namespace(it, self_check_namespace_kinds[i]) &&
		    json_array_append_new(kinds, json_string(self_check_namespace_kinds[i])) < 0)
			return NULL;
	return TAKE(kinds);
}

static json_t *integer_or_null(uint64_t value)
{
	return value ? json_integer((json_int_t)value) : json_null();
}

/* clang-format off */
static json_t *describe_limits(const struct attestation *it)
{
	uint64_t millicpus = it->limits.millicpus;
	return json_pack("{s:o, s:o, s:o, s:o, s:o}",
	                 "memory", integer_or_null(it->limits.memory_bytes),
	                 "cpus", millicpus ? json_real((double)millicpus / 1000) : json_null(),
	                 "pids", integer_or_null(number(it, "pids")),
	                 "scratch", integer_or_null(number(it, "scratch")),
	                 "cgroup_version", integer_or_null((uint64_t)it->limits.version));
}

static json_t *describe_applied(const struct attestation *it)
{
	uint64_t abi = flag(it, "landlock") ? number(it, "landlock_abi") : 0;
	return json_pack("{s:o, s:I, s:I, s:I, s:b, s:b, s:b, s:o, s:b, s:o}",
	                 "namespaces", describe_namespaces(it),
	                 "uid", (json_int_t)number(it, "uid"),
	                 "gid", (json_int_t)number(it, "gid"),
	                 "capabilities", (json_int_t)number(it, "capabilities"),
	                 "no_new_privs", flag(it, "no_new_privs"),
	                 "read_only_root", flag(it, "read_only_root"),
	                 "seccomp", flag(it, "seccomp"),
	                 "landlock_abi", integer_or_null(abi),
	                 "unix_sockets_guarded", flag(it, "isolated"),
	                 "limits", describe_limits(it));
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
