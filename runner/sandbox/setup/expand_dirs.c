#include "runner/sandbox/setup/mount_plan.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/setup/bind_mount.h"

static int open_in_root(const char *path)
{
	return bind_open_path(AT_FDCWD, path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

/* Only what a policy's "/" brought, and only if everyone may list it: this is done with the
 * daemon's rights. */
static bool may_unfold(const struct mount_entry *entry, const struct stat *status)
{
	mode_t open_to_all = S_IROTH | S_IXOTH;
	return entry->kind == MOUNT_ENTRY_POLICY && entry->need == NEED_OPTIONAL &&
	       S_ISDIR(status->st_mode) && (status->st_mode & open_to_all) == open_to_all;
}

static int add_children(struct mount_plan *layout, DIR *directory, const char *path,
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
		mount_plan_add_host(layout, MOUNT_ENTRY_POLICY, child.data);
	}
	return 0;
}

/* 1 if it has unfolded the directory that was in the way of `target`. */
static int unfold_toward(struct mount_plan *layout, const char *target, struct error *err)
{
	AUTO_FREE char *parent = strndup(target, (size_t)(strrchr(target, '/') - target));
	if (!parent)
		return error_oom(err);
	struct mount_entry *cover =
		*parent ? (struct mount_entry *)mount_plan_find_covering(layout, parent) : NULL;
	AUTO_CLOSE int fd = cover ? open_in_root(cover->target) : -1;
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || !may_unfold(cover, &status))
		return 0;

	AUTO_CLOSE int listing = openat(fd, ".", O_RDONLY | O_CLOEXEC);
	DIR *directory = listing < 0 ? NULL : fdopendir(listing);
	if (!directory)
		return error_set(err, errno, "list the template's '%s'", cover->target);
	take_fd(&listing);
	cover->kind = MOUNT_ENTRY_DIRECTORY;
	int rc = add_children(layout, directory, cover->target, err);
	closedir(directory);
	return rc < 0 ? rc : 1;
}

static bool needs_mount_point(const struct mount_entry *entry)
{
	if (entry->kind != MOUNT_ENTRY_SCRATCH && entry->kind != MOUNT_ENTRY_TEXT &&
	    entry->kind != MOUNT_ENTRY_GRANT && entry->kind != MOUNT_ENTRY_ARTIFACTS)
		return false;
	AUTO_CLOSE int fd = bind_open_path(AT_FDCWD, entry->target, RESOLVE_IN_ROOT);
	return fd < 0;
}

int mount_plan_expand_dirs(struct mount_plan *layout, struct error *err)
{
	bool may_lack_places = layout->spec->rootfs || layout->spec->has_home_layout;
	size_t count = may_lack_places ? BUFFER_COUNT(&layout->entries, struct mount_entry) : 0;
	for (size_t i = 0; i < count; i++) {
		const struct mount_entry *entry =
			BUFFER_ITEMS(&layout->entries, struct mount_entry) + i;
		const char *target = entry->target;
		int rc = needs_mount_point(entry);
		while (rc > 0)
			rc = unfold_toward(layout, target, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}
