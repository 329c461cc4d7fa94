#include "runner/sandbox/setup/landlock_rules.h"

/* Allows writing to `path`. Landlock's rules can only add rights, so if the policy lists any part
 * of it as read_only, the whole stays closed. */
static int allow_unless_listed(const struct landlock *landlock, const struct mount_plan *plan,
                               const char *path, struct error *err)
{
	MOUNT_PLAN_EACH (entry, plan)
		if (entry->kind == MOUNT_ENTRY_EXPECTED_READ_ONLY &&
		    path_within(entry->target, path))
			return 0;
	return landlock_allow(landlock, path, LANDLOCK_WRITE, err);
}

/* All that the root shows is meant to be read, so only writing needs a rule for each place. A
 * rule covers all below it, so under a writable root only their mounts keep the inputs read-only.
 */
int landlock_rules_add(const struct landlock *landlock, const struct mount_plan *plan,
                       struct error *err)
{
	bool is_writable = sandbox_spec_is_root_writable(plan->spec);
	int rc = landlock_allow(landlock, "/", is_writable ? LANDLOCK_READ_WRITE : LANDLOCK_READ,
	                        err);
	if (rc < 0)
		return rc;
	rc = landlock_allow(landlock, "/dev/pts", LANDLOCK_WRITE, err);
	if (rc < 0)
		return rc;
	/* Init writes there through a mount that the job doesn't have. */
	rc = landlock_allow(landlock, CA_STORES_PATH, LANDLOCK_READ_WRITE, err)
	             ?: allow_unless_listed(landlock, plan, "/proc", err);
	MOUNT_PLAN_EACH (entry, plan) {
		if (rc < 0 || !entry->resolved_target)
			continue;
		if (entry->kind == MOUNT_ENTRY_DEVICE)
			rc = allow_unless_listed(landlock, plan, entry->resolved_target, err);
		else if (mount_entry_is_writable(entry))
			rc = landlock_allow(landlock, entry->resolved_target, LANDLOCK_READ_WRITE,
			                    err);
	}
	return rc;
}
