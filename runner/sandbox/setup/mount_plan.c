#include "runner/sandbox/setup/mount_plan.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/sandbox/setup/bind_mount.h"

struct entry *layout_add(struct layout *layout, enum entry_kind kind, enum entry_need need,
                         const char *target, const char *source)
{
	struct entry entry = { .kind = kind, .need = need, .tree = -1, .content = -1 };
	entry.name = entry.target = strdup(target);
	entry.source = strdup(source ? source : "");
	if (!entry.target || !entry.source)
		layout->entries.failed = true;
	if (!buffer_append(&layout->entries, &entry, sizeof(entry)))
		return NULL;
	return BUFFER_ITEMS(&layout->entries, struct entry) +
	       BUFFER_COUNT(&layout->entries, struct entry) - 1;
}

void layout_add_host(struct layout *layout, enum entry_kind kind, const char *path)
{
	const char *name = strrchr(path, '/') + 1;
	AUTO_FREE char *parent = strndup(path, (size_t)(name - path));
	layout->entries.failed |= !parent;
	AUTO_CLOSE int directory = parent ? open_resolving(AT_FDCWD, parent, RESOLVE_IN_ROOT) : -1;
	if (directory < 0)
		return;
	char content[PATH_MAX];
	ssize_t size = readlinkat(directory, name, content, sizeof(content) - 1);
	if (size >= 0) {
		content[size] = '\0';
		layout_add(layout, ENTRY_LINK, NEED_OPTIONAL, path, content);
	} else if (errno == EINVAL) {
		layout_add(layout, kind, NEED_OPTIONAL, path, path);
	}
}

const struct entry *layout_covering(const struct layout *layout, const char *path)
{
	const struct entry *found = NULL;
	LAYOUT_EACH (entry, layout) {
		bool mounts = entry->kind > ENTRY_LINK && entry->kind < ENTRY_EXPECTED;
		if (mounts && path_within(path, entry->target) &&
		    (!found || path_within(entry->target, found->target)))
			found = entry;
	}
	return found;
}

bool entry_is_writable(const struct entry *entry)
{
	return entry->kind == ENTRY_SCRATCH || entry->kind == ENTRY_ARTIFACTS ||
	       entry->kind == ENTRY_SPACE;
}

bool entry_is_kept(const struct entry *entry)
{
	return entry->kind == ENTRY_ARTIFACTS || entry->kind == ENTRY_SPACE ||
	       entry->kind == ENTRY_READ_ONLY_SPACE;
}

bool layout_keeps(const struct layout *layout, const char *path)
{
	return path_within(path, ARTIFACTS_PATH) ||
	       (layout->spec->is_residence && path_within(path, RESIDENT_HOME));
}

bool layout_reserves(const struct layout *layout, const char *path)
{
	static const char in_shm[] = "/dev/shm/"; /* which is scratch like any other */
	return strcmp(path, "/") == 0 || layout_keeps(layout, path) ||
	       path_within(path, SPACES_PATH) || path_within(path, "/proc") ||
	       (path_within(path, "/dev") && !text_starts(path, in_shm));
}

int layout_warn(struct layout *layout, const char *text, struct error *err)
{
	if (!layout->warnings)
		layout->warnings = json_array();
	return json_array_append_new(layout->warnings, wire_from_bytes(text)) < 0 ? error_oom(err)
	                                                                          : 0;
}

int layout_fall_short(struct layout *layout, int rc, struct error *err)
{
	if (!layout->spec->policy->best_effort) {
		struct error cause = *err;
		return error_say(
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
	return layout_warn(layout, err->text, err);
}

int layout_skip(struct layout *layout, struct entry *entry, int rc, struct error *err)
{
	bool exhausted = rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE;
	if (entry->need == NEED_ALWAYS || exhausted)
		return rc;
	entry->skipped = true;
	if (entry->need == NEED_OPTIONAL)
		return 0;
	return layout_fall_short(layout, rc, err);
}

void layout_close(struct layout *layout)
{
	LAYOUT_EACH (entry, layout) {
		close_fd(&entry->tree);
		close_fd(&entry->content);
	}
}
