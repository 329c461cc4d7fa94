#include "runner/sandbox/setup/subvolumes.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "fs/base/cleanup.h"

/* The lookup fails for a subvolume that is not below `dir`. Its `path` is "" or ends in a slash. */
static void add_if_below(int dir, const char *dir_path, uint64_t subvolume, uint64_t parent,
                         struct buffer *paths)
{
	struct btrfs_ioctl_ino_lookup_user_args lookup = { .dirid = parent, .treeid = subvolume };
	if (ioctl(dir, BTRFS_IOC_INO_LOOKUP_USER, &lookup) < 0)
		return;
	char *path;
	if (asprintf(&path, "%s/%s%s", dir_path, lookup.path, lookup.name) < 0)
		paths->failed = true;
	else if (!buffer_append(paths, &path, sizeof(path)))
		free(path);
}

void subvolumes_find(int dir, const char *dir_path, struct buffer *paths)
{
	AUTO_CLOSE int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* EOVERFLOW comes with a full batch, and with `min_treeid` set for the next. */
	struct btrfs_ioctl_get_subvol_rootref_args children = { 0 };
	for (bool more = fd >= 0; more;) {
		more = ioctl(fd, BTRFS_IOC_GET_SUBVOL_ROOTREF, &children) < 0;
		if (more && errno != EOVERFLOW)
			return;
		for (size_t i = 0; i < children.num_items; i++)
			add_if_below(fd, dir_path, children.rootref[i].treeid,
			             children.rootref[i].dirid, paths);
	}
}
