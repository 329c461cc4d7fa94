/* store_lock.c - who may serve a store, and the lock that keeps a second daemon out. */
#include "tools/jobfsd/internal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/api/control/location.h"
#include "runner/api/control/protocol.h"

/* The settings choose what the daemon mounts and shows, so only its own user may write them. */
int store_lock_check_owner(const char *store_path, struct error *err)
{
	struct stat store;
	if (stat(store_path, &store) < 0)
		return error_set(err, errno, "open the store '%s'", store_path);
	if (!S_ISDIR(store.st_mode))
		return error_set(err, ENOTDIR, "open the store '%s'", store_path);
	if (store.st_uid != geteuid())
		return error_msg(
			err, EACCES,
			"the store '%s' belongs to uid %u, who alone may start its daemon: "
			"name another with --store",
			store_path, store.st_uid);
	if (faccessat(AT_FDCWD, store_path, R_OK | W_OK | X_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "the store '%s' is not writable", store_path);
	return 0;
}

int store_lock_acquire(const char *store_path, int *lock_fd, char **out_path, struct error *err)
{
	int rc = path_make_directories(store_path, STORE_MODE, err);
	if (rc == 0)
		rc = store_lock_check_owner(store_path, err);
	if (rc < 0)
		return rc;
	AUTO_FREE char *path = realpath(store_path, NULL);
	if (path && *lock_fd < 0)
		*lock_fd = open(path, O_RDONLY | O_DIRECTORY);
	if (!path || *lock_fd < 0 || fcntl(*lock_fd, F_SETFD, FD_CLOEXEC) < 0)
		return error_set(err, errno, "open the store '%s'", store_path);
	if (flock(*lock_fd, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
		               ? error_msg(err, EBUSY,
		                           "the store '%s' is locked: if a daemon serves it, "
		                           "`jobfs stop` with that --store ends that one",
		                           path)
		               : error_set(err, errno, "lock the store '%s'", path);
	*out_path = TAKE(path);
	return 0;
}

/* A correct marker isn't rewritten, or a client could find it empty and turn to another store. */
int store_lock_mark_service(int store_fd, const char *store_path, struct error *err)
{
	if (location_has_service(store_path))
		return 0;
	AUTO_CLOSE int marker = openat(store_fd, SERVICE_MARKER_FILE,
	                               O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
	if (marker < 0 || dprintf(marker, "%s\n", store_path) < 0 || fsync(marker) < 0)
		return error_set(err, errno, "write '%s/" SERVICE_MARKER_FILE "'", store_path);
	return 0;
}
