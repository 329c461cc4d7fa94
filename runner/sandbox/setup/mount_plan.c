#include "runner/sandbox/setup/mount_plan.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/sandbox/setup/bind_mount.h"

struct mount_entry *mount_plan_add(struct mount_plan *plan, enum mount_entry_kind kind,
                                   enum mount_entry_need need, const char *target,
                                   const char *source)
{
	struct mount_entry entry = { .kind = kind, .need = need, .tree = -1, .content = -1 };
	entry.name = entry.target = strdup(target);
	entry.source = strdup(source ? source : "");
	if (!entry.target || !entry.source)
		plan->entries.failed = true;
	if (!buffer_append(&plan->entries, &entry, sizeof(entry)))
		return NULL;
	return BUFFER_ITEMS(&plan->entries, struct mount_entry) +
	       BUFFER_COUNT(&plan->entries, struct mount_entry) - 1;
}

void mount_plan_add_host(struct mount_plan *plan, enum mount_entry_kind kind, const char *path)
{
	const char *name = strrchr(path, '/') + 1;
	AUTO_FREE char *parent = strndup(path, (size_t)(name - path));
	plan->entries.failed |= !parent;
	AUTO_CLOSE int directory = parent ? bind_open_path(AT_FDCWD, parent, RESOLVE_IN_ROOT) : -1;
	if (directory < 0)
		return;
	char content[PATH_MAX];
	ssize_t size = readlinkat(directory, name, content, sizeof(content) - 1);
	if (size >= 0) {
		content[size] = '\0';
		mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, path, content);
	} else if (errno == EINVAL) {
		mount_plan_add(plan, kind, NEED_OPTIONAL, path, path);
	}
}

bool mount_plan_root_has(const char *path)
{
	AUTO_CLOSE int fd = bind_open_path(AT_FDCWD, path, RESOLVE_IN_ROOT);
	return fd >= 0;
}

const struct mount_entry *mount_plan_find_covering(const struct mount_plan *plan, const char *path)
{
	const struct mount_entry *found = NULL;
	MOUNT_PLAN_EACH (entry, plan) {
		bool mounts = entry->kind > MOUNT_ENTRY_LINK && entry->kind < MOUNT_ENTRY_EXPECTED;
		if (mounts && !entry->skipped && path_within(path, entry->target) &&
		    (!found || path_within(entry->target, found->target)))
			found = entry;
	}
	return found;
}

bool mount_entry_is_writable(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_SCRATCH || entry->kind == MOUNT_ENTRY_KEPT ||
	       entry->kind == MOUNT_ENTRY_ARTIFACTS || entry->kind == MOUNT_ENTRY_SPACE;
}

bool mount_entry_is_stored(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_ARTIFACTS || entry->kind == MOUNT_ENTRY_SPACE ||
	       entry->kind == MOUNT_ENTRY_READ_ONLY_SPACE;
}

/* A policy's lists are sorted, so "/" comes first. */
bool mount_plan_shows_overlay(const struct mount_plan *plan)
{
	const struct policy *policy = plan->spec->policy;
	if (!policy->limits_paths)
		return sandbox_spec_has_overlay(plan->spec);
	return plan->spec->has_image && *policy->read_only && strcmp(*policy->read_only, "/") == 0;
}

bool mount_plan_binds_overlay(const struct mount_plan *plan, const struct mount_entry *entry)
{
	if (entry->kind == MOUNT_ENTRY_SYSTEM || entry->kind == MOUNT_ENTRY_POLICY)
		return plan->spec->has_image;
	return entry->kind == MOUNT_ENTRY_KEPT;
}

bool mount_plan_in_artifacts(const struct mount_plan *plan, const char *path)
{
	const char *second = plan->spec->artifacts_dir;
	return path_within(path, ARTIFACTS_PATH) || (second && path_within(path, second));
}

bool mount_plan_is_reserved(const struct mount_plan *plan, const char *path)
{
	static const char in_shm[] = "/dev/shm/"; /* which is scratch like any other */
	return strcmp(path, "/") == 0 || mount_plan_in_artifacts(plan, path) ||
	       path_within(path, SPACES_PATH) || path_within(path, "/proc") ||
	       (path_within(path, "/dev") && !text_starts(path, in_shm));
}

int mount_plan_warn(struct mount_plan *plan, const char *text, struct error *err)
{
	if (!plan->warnings)
		plan->warnings = json_array();
	if (json_array_append_new(plan->warnings, wire_from_bytes(text)) < 0)
		return error_oom(err);
	return 0;
}

int mount_plan_degrade(struct mount_plan *plan, int rc, struct error *err)
{
	if (!plan->spec->policy->best_effort) {
		struct error cause = *err;
		return error_msg(
			err, -rc,
			"%s (with 'landlock.compatibility: best_effort' in the policy%s, the "
			"job would run without it)",
			cause.text,
			plan->spec->require_hard_landlock
				? " and 'require_hard_landlock: false' in the store's config.yaml"
				: "");
	}
	error_prepend(err, "skipped under best_effort");
	plan->reduced = true;
	return mount_plan_warn(plan, err->text, err);
}

int mount_plan_skip(struct mount_plan *plan, struct mount_entry *entry, int rc, struct error *err)
{
	bool exhausted = rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE;
	if (entry->need == NEED_ALWAYS || exhausted)
		return rc;
	entry->skipped = true;
	if (entry->need == NEED_OPTIONAL)
		return 0;
	return mount_plan_degrade(plan, rc, err);
}

void mount_plan_close(struct mount_plan *plan)
{
	MOUNT_PLAN_EACH (entry, plan) {
		close_fd(&entry->tree);
		close_fd(&entry->content);
	}
}
