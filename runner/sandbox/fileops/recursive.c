/* recursive.c - removing a tree, and moving one by copying it. */
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/fileops/internal.h"

/* Returns 0, or -1 with errno. A directory is visited before and after its content. */
typedef int item_visitor(const void *context, const FTSENT *item);

static int each_item(const char *top, const char *verb, item_visitor *visit, const void *context,
                     struct error *err)
{
	FTS *walk = fts_open((char *[]){ (char *)top, NULL }, FTS_PHYSICAL | FTS_XDEV, NULL);
	if (!walk)
		return error_oom(err);
	int rc = 0;
	for (const FTSENT *item; rc == 0 && (errno = 0, item = fts_read(walk));)
		if (visit(context, item) < 0)
			rc = error_set(err, item->fts_errno ?: errno, "%s '%s'", verb,
			               item->fts_path);
	if (rc == 0 && errno)
		rc = error_set(err, errno, "go through it");
	fts_close(walk);
	return rc;
}

static int remove_item(const void *unused, const FTSENT *item)
{
	if (item->fts_info != FTS_D)
		return remove(item->fts_accpath) == 0 || errno == ENOENT ? 0 : -1;
	if (~item->fts_statp->st_mode & S_IRWXU)
		chmod(item->fts_accpath, item->fts_statp->st_mode | S_IRWXU);
	return 0;
}

int fileops_remove_tree(const char *path, struct error *err)
{
	return each_item(path, "remove", remove_item, NULL, err);
}

/* Copies the xattrs that the target accepts. Scratch accepts none before Linux 6.6. */
static void copy_attributes(int from, int to)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t size = flistxattr(from, names, sizeof(names));
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		ssize_t got = fgetxattr(from, name, value, sizeof(value));
		if (got >= 0)
			fsetxattr(to, name, value, (size_t)got, 0);
	}
}

static int copy_file(const FTSENT *item, const char *destination)
{
	AUTO_CLOSE int from =
		fileops_open(item->fts_accpath, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, NULL);
	AUTO_CLOSE int to =
		from < 0 ? -1 : open(destination, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ssize_t sent = to < 0 ? -1 : 1;
	while (sent > 0)
		sent = sendfile(to, from, NULL, GIB);
	if (from < 0)
		errno = -from;
	if (sent < 0)
		return -1;
	copy_attributes(from, to);
	return close(take_fd(&to));
}

static int copy_content(const FTSENT *item, const char *destination)
{
	char target[PATH_MAX] = "";
	switch (item->fts_info) {
	case FTS_DP:
		return 0;
	case FTS_F:
		return copy_file(item, destination);
	case FTS_SL:
		if (readlink(item->fts_accpath, target, sizeof(target) - 1) < 0)
			return -1;
		return symlink(target, destination);
	case FTS_DEFAULT:
		return mknod(destination, item->fts_statp->st_mode, 0);
	default:
		return -1;
	}
}

struct tree_copy {
	size_t top_size; /* the length of the source's path */
	const char *destination;
};

static int copy_item(const void *context, const FTSENT *item)
{
	const struct tree_copy *copy = context;
	const struct stat *old = item->fts_statp;
	AUTO_BUFFER struct buffer destination = { 0 };
	if (!buffer_printf(&destination, "%s%s", copy->destination,
	                   item->fts_path + copy->top_size))
		return -1;
	if (item->fts_info == FTS_D && item->fts_level > 0 &&
	    old->st_dev != item->fts_parent->fts_statp->st_dev) {
		errno = EBUSY; /* a mount point, whose content the walk would leave out */
		return -1;
	}
	if (item->fts_info == FTS_D)
		return mkdir(destination.data, S_IRWXU);
	if (copy_content(item, destination.data) < 0)
		return -1;
	/* As in mv, a set-id bit goes if the owner can't be kept. */
	mode_t kept = lchown(destination.data, old->st_uid, old->st_gid) == 0
	                      ? ALLPERMS
	                      : ACCESSPERMS | S_ISVTX;
	if (!S_ISLNK(old->st_mode) && chmod(destination.data, old->st_mode & kept) < 0)
		return -1;
	return utimensat(AT_FDCWD, destination.data,
	                 (struct timespec[]){ old->st_atim, old->st_mtim }, AT_SYMLINK_NOFOLLOW);
}

/* Whether `path`, or a directory above it, is the file `from` under some other name. */
static bool leads_through(const char *path, const char *from)
{
	AUTO_BUFFER struct buffer above = { 0 };
	struct stat source, found;
	if (lstat(from, &source) < 0)
		return false;
	for (path_resolve_lexically(&above, path); above.size > 1 && !above.failed;
	     path_resolve_lexically(&above, ".."))
		if (lstat(above.data, &found) == 0 && found.st_dev == source.st_dev &&
		    found.st_ino == source.st_ino)
			return true;
	return false;
}

int fileops_move_by_copy(const char *from, const char *to, struct error *err)
{
	if (leads_through(to, from))
		return error_msg(err, EINVAL, "it can't be moved onto or into itself");
	AUTO_BUFFER struct buffer temp_name = { 0 };
	if (!path_resolve_lexically(&temp_name, to) || !path_resolve_lexically(&temp_name, "..") ||
	    !path_resolve_lexically(&temp_name, temp_name_generate(access(to, F_OK) < 0).name))
		return error_oom(err);
	int rc = each_item(from, "copy", copy_item,
	                   &(struct tree_copy){ strlen(from), temp_name.data }, err);
	if (rc == 0 && rename(temp_name.data, to) < 0)
		rc = error_set(err, errno, "put it at '%s'", to);
	if (rc < 0) {
		IGNORE_RESULT(fileops_remove_tree(temp_name.data, NULL));
		return rc;
	}
	rc = fileops_remove_tree(from, err);
	return rc < 0 ? error_wrap(err, rc, "it is whole at '%s', but a part of it stays", to) : 0;
}
