#include "runner/sandbox/common/rights.h"

#include <linux/securebits.h>
#include <sys/prctl.h>

#include "runner/sandbox/common/identity.h"

/* dpkg and useradd need the first six. Without KILL, root could not stop a service that runs as
 * its own user, and sudo could pass no signal to another user's command.
 * SETFCAP is left out: a file with a capability outside this set could not be executed. */
#define REAL_ROOT_CAPABILITIES                                                                     \
	(CAPABILITY(CHOWN) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER) | CAPABILITY(FSETID) |  \
	 CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(KILL))

/* Init signals the processes of any user, and reads the arguments of their connect(). Without
 * no_new_privs, loading a seccomp filter takes SYS_ADMIN. */
static struct sandbox_rights with_real_root(const struct sandbox_spec *spec)
{
	return (struct sandbox_rights){
		.root_kind = ROOT_KIND_REAL,
		.of_root = REAL_ROOT_CAPABILITIES,
		.of_init = CAPABILITY(KILL) | CAPABILITY(SYS_PTRACE) |
		           (spec->allow_sudo ? CAPABILITY(SYS_ADMIN) : 0),
		.allows_sudo = spec->allow_sudo,
	};
}

/* Mapping uid 0 into a nested user namespace takes SETFCAP. */
static struct sandbox_rights with_one_id(const struct sandbox_spec *spec)
{
	struct sandbox_rights rights = { .nests_users = spec->has_fake_root };
	if (sandbox_spec_has_overlay(spec)) {
		rights.root_kind = ROOT_KIND_FAKED;
		rights.of_root = CAPABILITY(DAC_OVERRIDE);
		rights.nests_users = true;
	}
	if (rights.nests_users && spec->user.uid == 0)
		rights.of_init = CAPABILITY(SETFCAP);
	return rights;
}

struct sandbox_rights rights_of_sandbox(const struct sandbox_spec *spec, uint32_t id_range)
{
	bool is_real = id_range != 0 && sandbox_spec_has_overlay(spec);
	struct sandbox_rights rights = is_real ? with_real_root(spec) : with_one_id(spec);
	rights.of_user = spec->user.uid == 0 ? rights.of_root : 0;
	return rights;
}

const char *rights_root_name(enum root_kind kind)
{
	static const char *const names[] = {
		[ROOT_KIND_NONE] = "none",
		[ROOT_KIND_FAKED] = "faked",
		[ROOT_KIND_REAL] = "real",
	};
	return names[kind];
}

uint64_t rights_kept_by_init(const struct sandbox_rights *rights)
{
	bool starts_root = rights->root_kind == ROOT_KIND_REAL;
	return rights->of_init | (starts_root ? rights->of_root : rights->of_user);
}

/* EINVAL comes after the last capability that this kernel knows. */
static int limit_bounding_set(uint64_t kept)
{
	for (unsigned long capability = 0;; capability++) {
		bool is_kept = capability < 64 && (kept >> capability & 1);
		if (!is_kept && prctl(PR_CAPBSET_DROP, capability) < 0)
			return errno == EINVAL ? 0 : -1;
	}
}

int rights_confine(const struct sandbox_rights *rights, uint64_t permitted, uint64_t effective,
                   struct error *err)
{
	unsigned long locks = SECBIT_NO_CAP_AMBIENT_RAISE | SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED;
	if (!rights->of_root)
		locks |= SECBIT_NOROOT | SECBIT_NOROOT_LOCKED;
	if (prctl(PR_SET_SECUREBITS, locks) < 0)
		return error_set(err, errno, "lock the secure bits");
	if (limit_bounding_set(rights->of_root) < 0)
		return error_set(err, errno, "limit the capability bounding set");
	if (identity_limit_capabilities(permitted, effective) < 0)
		return error_set(err, errno, "drop capabilities");
	if (!rights->allows_sudo && prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return error_set(err, errno, "set no_new_privs");
	return 0;
}
