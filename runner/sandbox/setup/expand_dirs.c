/* expand_dirs.c - making room for mount points in a read-only root (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/setup/bind_mount.h"

static int open_in_root(const char *path)
{
	return bind_open_path(AT_FDCWD, path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

/* Only a directory that a policy's "/" brought may be expanded, and only if everyone may list it,
 * since this runs with the daemon's rights. */
static bool may_expand(const struct mount_entry *entry, const struct stat *status)
{
	mode_t open_to_all = S_IROTH | S_IXOTH;
	return entry->kind == MOUNT_ENTRY_POLICY && entry->need == NEED_OPTIONAL &&
	       S_ISDIR(status->st_mode) && (status->st_mode & open_to_all) == open_to_all;
}

static int add_children(struct mount_plan *plan, DIR *directory, const char *path,
                        struct error *err)
{
	size_t count = 0;
	for (const struct dirent *item; (item = readdir(directory));) {
		if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0)
			continue;
		if (++count > EXPAND_DIR_NAMES_MAX)
			return error_msg(
				err, E2BIG,
				"can't add to the template's '%s', which has more than %d names",
				path, EXPAND_DIR_NAMES_MAX);
		AUTO_BUFFER struct buffer child = { 0 };
		if (!buffer_printf(&child, "%s/%s", path, item->d_name))
			return error_oom(err);
		mount_plan_add_host(plan, MOUNT_ENTRY_POLICY, child.data);
	}
	return 0;
}

/* Expands the directory that is in the way of `target`. Returns 1 if there was one. */
static int expand_toward(struct mount_plan *plan, const char *target, struct error *err)
{
	AUTO_FREE char *parent = strndup(target, (size_t)(strrchr(target, '/') - target));
	if (!parent)
		return error_oom(err);
	struct mount_entry *cover =
		*parent ? (struct mount_entry *)mount_plan_find_covering(plan, parent) : NULL;
	AUTO_CLOSE int fd = cover ? open_in_root(cover->target) : -1;
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || !may_expand(cover, &status))
		return 0;

	DIR *directory = io_open_listing(fd, ".");
	if (!directory)
		return error_set(err, errno, "list the template's '%s'", cover->target);
	cover->kind = MOUNT_ENTRY_DIRECTORY;
	int rc = add_children(plan, directory, cover->target, err);
	closedir(directory);
	return rc < 0 ? rc : 1;
}

static bool needs_mount_point(const struct mount_entry *entry)
{
	if (entry->kind != MOUNT_ENTRY_SCRATCH && entry->kind != MOUNT_ENTRY_KEPT &&
	    entry->kind != MOUNT_ENTRY_TEXT && entry->kind != MOUNT_ENTRY_GRANT &&
	    entry->kind != MOUNT_ENTRY_ARTIFACTS)
		return false;
	return !mount_plan_root_has(entry->target);
}

int mount_plan_expand_dirs(struct mount_plan *plan, struct error *err)
{
	bool may_lack_mount_points = plan->spec->rootfs || plan->spec->artifacts_dir;
	size_t count = may_lack_mount_points ? BUFFER_COUNT(&plan->entries, struct mount_entry) : 0;
	for (size_t i = 0; i < count; i++) {
		const struct mount_entry *entry =
			BUFFER_ITEMS(&plan->entries, struct mount_entry) + i;
		const char *target = entry->target;
		int rc = needs_mount_point(entry);
		while (rc > 0)
			rc = expand_toward(plan, target, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}
