#include "tools/helpers/unpacker/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/spec.h"
#include "tools/helpers/unpacker/extract.h"

/* The name of a root while it is being unpacked or removed. */
#define PARTIAL_NAME "partial"

enum {
	PATH_DIGITS = 16, /* of the hash of the tarball's path, which starts a root's name */
	OPEN_DIRECTORIES = 64,
};

int rootfs_cache_enter(const char *store, struct error *err)
{
	if (chdir(store) < 0 || (mkdir(ROOTFS_CACHE, 0700) < 0 && errno != EEXIST) ||
	    chdir(ROOTFS_CACHE) < 0)
		return error_set(err, errno, "enter '%s/" ROOTFS_CACHE "'", store);
	return 0;
}

/* The name has the ctime, since `cp -p` and the like set the mtime. */
struct rootfs_name rootfs_cache_name(const char *path, const struct stat *status)
{
	struct rootfs_name name;
	(void)snprintf(name.text, sizeof(name.text), "%0*jx-%jx-%jx-%jx.%x", PATH_DIGITS,
	               (uintmax_t)XXH3_64bits(path, strlen(path)), (uintmax_t)status->st_ino,
	               (uintmax_t)status->st_size, (uintmax_t)status->st_ctim.tv_sec,
	               (unsigned)status->st_ctim.tv_nsec);
	return name;
}

static int open_locked(const char *name, int how)
{
	AUTO_CLOSE int fd = open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 || flock(fd, how) < 0 ? -1 : take_fd(&fd);
}

/* Takes a shared lock on a root, or returns -1. The root may have been renamed for removal before
 * the lock was taken. */
static int try_lease(const char *name)
{
	AUTO_CLOSE int fd = open_locked(name, LOCK_SH);
	struct stat held, named;
	if (fd < 0 || fstat(fd, &held) < 0 || stat(name, &named) < 0 ||
	    held.st_ino != named.st_ino || held.st_nlink == 0)
		return -1;
	return take_fd(&fd);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static int remove_partial(struct error *err)
{
	if (nftw(PARTIAL_NAME, remove_one, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) <
	            0 &&
	    errno != ENOENT)
		return error_set(err, errno,
		                 "remove '" ROOTFS_CACHE "/" PARTIAL_NAME "' from the store");
	return 0;
}

static int remove_unless_leased(int cache, const char *name, struct error *err)
{
	AUTO_CLOSE int fd = open_locked(name, LOCK_EX | LOCK_NB);
	if (fd < 0)
		return 0;
	if (rename(name, PARTIAL_NAME) < 0 || fsync(cache) < 0)
		return error_set(err, errno, "remove '" ROOTFS_CACHE "/%s' from the store", name);
	close_fd(&fd);
	return remove_partial(err);
}

static int is_root_name(const struct dirent *item)
{
	return strspn(item->d_name, "0123456789abcdef") == PATH_DIGITS &&
	       item->d_name[PATH_DIGITS] == '-';
}

/* Removes the roots that are neither leased nor in `keep`. Unless `digits` is 0, it looks only at
 * roots whose names start with that many digits of the first name in `keep`. */
static int remove_unused(int cache, size_t digits, const struct rootfs_name *keep, size_t count,
                         struct error *err)
{
	int rc = remove_partial(err);
	struct dirent **items = NULL;
	int found = scandir(".", &items, is_root_name, NULL);
	if (found < 0)
		return error_set(err, errno, "list '" ROOTFS_CACHE "' in the store");
	for (int i = 0; i < found; i++) {
		const char *name = items[i]->d_name;
		bool kept = digits && strncmp(name, keep->text, digits) != 0;
		for (size_t j = 0; j < count; j++)
			kept |= strcmp(name, keep[j].text) == 0;
		if (rc == 0 && !kept)
			rc = remove_unless_leased(cache, name, err);
		free(items[i]);
	}
	free(items);
	return rc;
}

/* Syncs in a child, because no signal interrupts a sync, and a cancellation waits for this
 * process. */
static int sync_disk(struct error *err)
{
	pid_t pid = fork();
	if (pid == 0) {
		close_range(0, ~0U, 0);
		_exit(syncfs(open(".", O_RDONLY | O_CLOEXEC)) < 0 ? errno : 0);
	}
	int status = 0;
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return error_set(err, errno, "start a process to sync it");
	return status ? error_set(err, WIFEXITED(status) ? WEXITSTATUS(status) : EINTR, "sync it")
	              : 0;
}

static int unpack(const char *path, int tarball, const char *name, struct error *err)
{
	AUTO_CLOSE int root =
		mkdir(PARTIAL_NAME, 0755) < 0 ? -1 : open(PARTIAL_NAME, O_RDONLY | O_CLOEXEC);
	if (root < 0)
		return error_set(err, errno,
		                 "make '" ROOTFS_CACHE "/" PARTIAL_NAME "' in the store");
	int rc = extract_tarball(tarball, root, err);
	struct stat now;
	if (fstat(tarball, &now) < 0 || strcmp(rootfs_cache_name(path, &now).text, name) != 0)
		return error_msg(err, ESTALE, "it changed while it was read: try again");
	if (rc == 0)
		rc = sync_disk(err);
	if (rc == 0 && rename(PARTIAL_NAME, name) < 0)
		return error_set(err, errno, "name it in the cache");
	return rc;
}

static int add_root(const char *path, int tarball, const struct rootfs_name *name, int *out_lease,
                    struct error *err)
{
	AUTO_CLOSE int cache = open_locked(".", LOCK_EX);
	if (cache < 0)
		return error_set(err, errno, "lock '" ROOTFS_CACHE "' in the store");
	if (access(name->text, F_OK) < 0) {
		int rc = remove_unused(cache, PATH_DIGITS, name, 1, err)
		                 ?: unpack(path, tarball, name->text, err);
		if (rc < 0) {
			IGNORE_RESULT(remove_partial(NULL));
			return rc;
		}
	}
	*out_lease = try_lease(name->text);
	return *out_lease < 0 ? error_set(err, errno, "open it in the cache") : 0;
}

int rootfs_cache_lease(const char *path, int tarball, struct rootfs_name *out_name, int *out_lease,
                       struct error *err)
{
	struct stat status;
	if (fstat(tarball, &status) < 0)
		return error_set(err, errno, "examine it");
	*out_name = rootfs_cache_name(path, &status);
	*out_lease = try_lease(out_name->text);
	return *out_lease >= 0 ? 0 : add_root(path, tarball, out_name, out_lease, err);
}

int rootfs_cache_collect(const struct rootfs_name *keep, size_t count, struct error *err)
{
	AUTO_CLOSE int cache = open_locked(".", LOCK_EX | LOCK_NB);
	if (cache < 0)
		return errno == EWOULDBLOCK
		               ? 0
		               : error_set(err, errno, "lock '" ROOTFS_CACHE "' in the store");
	return remove_unused(cache, 0, keep, count, err);
}
