#include "runner/sandbox/setup/mount_plan.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/sandbox/setup/bind_mount.h"

struct mount_entry *mount_plan_add(struct mount_plan *layout, enum mount_entry_kind kind,
                                   enum mount_entry_need need, const char *target,
                                   const char *source)
{
	struct mount_entry entry = { .kind = kind, .need = need, .tree = -1, .content = -1 };
	entry.name = entry.target = strdup(target);
	entry.source = strdup(source ? source : "");
	if (!entry.target || !entry.source)
		layout->entries.failed = true;
	if (!buffer_append(&layout->entries, &entry, sizeof(entry)))
		return NULL;
	return BUFFER_ITEMS(&layout->entries, struct mount_entry) +
	       BUFFER_COUNT(&layout->entries, struct mount_entry) - 1;
}

void mount_plan_add_host(struct mount_plan *layout, enum mount_entry_kind kind, const char *path)
{
	const char *name = strrchr(path, '/') + 1;
	AUTO_FREE char *parent = strndup(path, (size_t)(name - path));
	layout->entries.failed |= !parent;
	AUTO_CLOSE int directory = parent ? bind_open_path(AT_FDCWD, parent, RESOLVE_IN_ROOT) : -1;
	if (directory < 0)
		return;
	char content[PATH_MAX];
	ssize_t size = readlinkat(directory, name, content, sizeof(content) - 1);
	if (size >= 0) {
		content[size] = '\0';
		mount_plan_add(layout, MOUNT_ENTRY_LINK, NEED_OPTIONAL, path, content);
	} else if (errno == EINVAL) {
		mount_plan_add(layout, kind, NEED_OPTIONAL, path, path);
	}
}

const struct mount_entry *mount_plan_find_covering(const struct mount_plan *layout,
                                                   const char *path)
{
	const struct mount_entry *found = NULL;
	MOUNT_PLAN_EACH (entry, layout) {
		bool mounts = entry->kind > MOUNT_ENTRY_LINK && entry->kind < MOUNT_ENTRY_EXPECTED;
		if (mounts && path_within(path, entry->target) &&
		    (!found || path_within(entry->target, found->target)))
			found = entry;
	}
	return found;
}

bool mount_entry_is_writable(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_SCRATCH || entry->kind == MOUNT_ENTRY_ARTIFACTS ||
	       entry->kind == MOUNT_ENTRY_SPACE;
}

bool mount_entry_is_stored(const struct mount_entry *entry)
{
	return entry->kind == MOUNT_ENTRY_ARTIFACTS || entry->kind == MOUNT_ENTRY_SPACE ||
	       entry->kind == MOUNT_ENTRY_READ_ONLY_SPACE;
}

bool mount_plan_in_artifacts(const struct mount_plan *layout, const char *path)
{
	return path_within(path, ARTIFACTS_PATH) ||
	       (layout->spec->has_home_layout && path_within(path, HOME_USER_DIR));
}

bool mount_plan_is_reserved(const struct mount_plan *layout, const char *path)
{
	static const char in_shm[] = "/dev/shm/"; /* which is scratch like any other */
	return strcmp(path, "/") == 0 || mount_plan_in_artifacts(layout, path) ||
	       path_within(path, SPACES_PATH) || path_within(path, "/proc") ||
	       (path_within(path, "/dev") && !text_starts(path, in_shm));
}

int mount_plan_warn(struct mount_plan *layout, const char *text, struct error *err)
{
	if (!layout->warnings)
		layout->warnings = json_array();
	return json_array_append_new(layout->warnings, wire_from_bytes(text)) < 0 ? error_oom(err)
	                                                                          : 0;
}

int mount_plan_degrade(struct mount_plan *layout, int rc, struct error *err)
{
	if (!layout->spec->policy->best_effort) {
		struct error cause = *err;
		return error_msg(
			err, -rc,
			"%s (with 'landlock.compatibility: best_effort' in the policy%s, the "
			"job would run without it)",
			cause.text,
			layout->spec->require_hard_landlock
				? " and 'require_hard_landlock: false' in the store's config.yaml"
				: "");
	}
	error_prepend(err, "skipped under best_effort");
	layout->reduced = true;
	return mount_plan_warn(layout, err->text, err);
}

int mount_plan_skip(struct mount_plan *layout, struct mount_entry *entry, int rc, struct error *err)
{
	bool exhausted = rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE;
	if (entry->need == NEED_ALWAYS || exhausted)
		return rc;
	entry->skipped = true;
	if (entry->need == NEED_OPTIONAL)
		return 0;
	return mount_plan_degrade(layout, rc, err);
}

void mount_plan_close(struct mount_plan *layout)
{
	MOUNT_PLAN_EACH (entry, layout) {
		close_fd(&entry->tree);
		close_fd(&entry->content);
	}
}
