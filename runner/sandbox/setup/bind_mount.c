#include "runner/sandbox/setup/bind_mount.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"

enum {
	LINKS_MAX = 40, /* as in the kernel */
	TRIES_MAX = 1000,
};

/* The kernel can keep a walk within a root, but can't create a dangling link's destination. So the
 * links are followed here, as text, and the kernel is only given paths that have none. */
struct target_walk {
	int root;
	struct buffer *resolved; /* the part that has been walked */
	char rest[PATH_MAX];     /* the part that remains */
	unsigned links;
	bool creates; /* what is missing */
};

static int fail(int code)
{
	errno = code;
	return -1;
}

int bind_open_path(int dir, const char *path, uint64_t resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = resolve };
	/* Within a root, ".." gives EAGAIN if anything on the host was just renamed or mounted. */
	for (unsigned tries = 1;; tries++) {
		int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
		if (fd >= 0 || errno != EAGAIN || tries == TRIES_MAX)
			return fd;
	}
}

int bind_open(int dir, const char *path, uint64_t attributes)
{
	/* A bind of a shared mount is its peer, and would pass our mounts on to the host. */
	struct mount_attr change = { .attr_set = attributes, .propagation = MS_PRIVATE };
	unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
	AUTO_CLOSE int tree = open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | whole);
	if (tree < 0 || mount_setattr(tree, "", whole, &change, sizeof(change)) < 0)
		return -1;
	return take_fd(&tree);
}

int bind_attach(int tree, int mount_point)
{
	return move_mount(tree, "", mount_point, "",
	                  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

bool bind_is_mount_root(int fd)
{
	struct statx status;
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
	       (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

bool bind_is_in_overlay(int fd)
{
	struct statfs status;
	return fstatfs(fd, &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC;
}

static int open_resolved(const struct target_walk *walk)
{
	const char *relative = walk->resolved->size > 1 ? walk->resolved->data + 1 : ".";
	if (walk->resolved->failed)
		return fail(ENOMEM);
	return bind_open_path(walk->root, relative, RESOLVE_NO_SYMLINKS);
}

static void truncate_resolved(struct target_walk *walk, size_t size)
{
	walk->resolved->size = size;
	if (walk->resolved->data)
		walk->resolved->data[size] = '\0';
}

static int follow(struct target_walk *walk, const char *link)
{
	char joined[PATH_MAX];
	if (++walk->links > LINKS_MAX)
		return fail(ELOOP);
	if (snprintf(joined, sizeof(joined), "%s/%s", link, walk->rest) >= (int)sizeof(joined))
		return fail(ENAMETOOLONG);
	memcpy(walk->rest, joined, strlen(joined) + 1);
	if (link[0] == '/')
		truncate_resolved(walk, 0);
	return 0;
}

static int append_name(struct target_walk *walk, const char *name)
{
	return buffer_printf(walk->resolved, "/%s", name) ? 0 : fail(ENOMEM);
}

static int step(struct target_walk *walk, const char *name, bool is_file)
{
	if (strcmp(name, ".") == 0)
		return 0;
	if (strcmp(name, "..") == 0) {
		const char *resolved = buffer_text(walk->resolved), *slash = strrchr(resolved, '/');
		truncate_resolved(walk, slash ? (size_t)(slash - resolved) : 0);
		return 0;
	}

	AUTO_CLOSE int dir = open_resolved(walk);
	if (dir < 0)
		return errno == ENOENT && !walk->creates ? append_name(walk, name) : -1;
	char link[PATH_MAX];
	ssize_t size = readlinkat(dir, name, link, sizeof(link) - 1);
	if (size >= 0) {
		link[size] = '\0';
		return follow(walk, link);
	}
	if (errno != ENOENT && errno != EINVAL)
		return -1;
	if (errno == ENOENT && walk->creates &&
	    (is_file ? mknodat(dir, name, S_IFREG | 0444, 0) : mkdirat(dir, name, 0755)))
		return errno == EROFS ? fail(ENOENT) : -1;
	return append_name(walk, name);
}

/* Moves the first name of `rest` into `name`. */
static int next_name(struct target_walk *walk, char name[NAME_MAX + 1])
{
	const char *start = walk->rest + strspn(walk->rest, "/");
	size_t size = strcspn(start, "/");
	if (size > NAME_MAX)
		return fail(ENAMETOOLONG);
	(void)snprintf(name, NAME_MAX + 1, "%.*s", size ? (int)size : 1, size ? start : ".");
	const char *after = start + size + strspn(start + size, "/");
	memmove(walk->rest, after, strlen(after) + 1);
	return 0;
}

static int walk_path(struct target_walk *walk, const char *path, bool is_file)
{
	if (snprintf(walk->rest, sizeof(walk->rest), "%s", path) >= (int)sizeof(walk->rest))
		return fail(ENAMETOOLONG);
	while (walk->rest[0]) {
		char name[NAME_MAX + 1];
		if (next_name(walk, name) < 0 || step(walk, name, is_file && !walk->rest[0]) < 0)
			return -1;
	}
	return walk->resolved->size ? 0 : append_name(walk, "");
}

int bind_open_target(int root, const char *path, bool is_file, struct buffer *resolved)
{
	struct target_walk walk = { .root = root, .resolved = resolved, .creates = true };
	AUTO_CLOSE int fd = walk_path(&walk, path, is_file) < 0 ? -1 : open_resolved(&walk);
	struct stat found;
	if (fd < 0 || fstat(fd, &found) < 0)
		return -1;
	if (S_ISDIR(found.st_mode) == is_file)
		return fail(is_file ? EISDIR : ENOTDIR);
	return take_fd(&fd);
}

int bind_resolve_target(int root, const char *path, struct buffer *resolved)
{
	return walk_path(&(struct target_walk){ .root = root, .resolved = resolved }, path, false);
}
