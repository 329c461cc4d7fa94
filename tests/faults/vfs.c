/* A library to preload into jobfsd, which puts the simulated disk under its SQLite files.
 *
 * It wraps SQLite's default VFS and takes its place. Names are watched in libc instead, because the
 * daemon removes packs itself, and so that a directory counts as synced only if it really was.
 * SIGPWR cuts the power at once.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fs/base/macros.h"
#include "tests/faults/disk.h"
#include "tests/faults/plan.h"

#define REPLACES_LIBC __attribute__((visibility("default")))

/* Follows the real VFS's file in memory, so the methods that aren't replaced need no wrapper. */
struct watch {
	sqlite3_io_methods methods;
	const sqlite3_io_methods *real;
	struct disk_file *file;
	const char *path; /* SQLite keeps it until the file is closed */
};

/* Held across each real change, so that none slips in while the power fails. It is recursive since
 * SQLite syncs a new journal's directory from within the journal's own sync. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void unlock_disk(int *unused)
{
	pthread_mutex_unlock(&lock);
}

/* Holds that lock to the end of the block. It is recursive, unlike those of fs/base/lock.h. */
#define HOLD_DISK CLEANUP(unlock_disk) __attribute__((unused)) int held = pthread_mutex_lock(&lock)
static sqlite3_vfs *real_vfs;

/* For fsync() below to fail with, so that the real VFS deals with it as with any disk's error. */
static _Thread_local int sync_error;

static struct watch *watch_of(sqlite3_file *file)
{
	return (struct watch *)((char *)file + real_vfs->szOsFile);
}

/* SQLite asks the VFS for the cause of an I/O error, and the real one answers with errno. */
static int fail(int code, int result)
{
	errno = code;
	return result;
}

static int write_file(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
	HOLD_DISK;
	struct watch *watch = watch_of(file);
	int code = plan_next(CALL_WRITE);
	if (code)
		return fail(code, code == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE);
	disk_write(watch->file, (size_t)offset, bytes, (size_t)size);
	return watch->real->xWrite(file, bytes, size, offset);
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
	HOLD_DISK;
	struct watch *watch = watch_of(file);
	int code = plan_next(CALL_WRITE);
	if (code)
		return fail(code, SQLITE_IOERR_TRUNCATE);
	disk_truncate(watch->file, (size_t)size);
	return watch->real->xTruncate(file, size);
}

static int sync_file(sqlite3_file *file, int flags)
{
	HOLD_DISK;
	struct watch *watch = watch_of(file);
	sync_error = plan_next(CALL_SYNC);
	if (sync_error)
		disk_fail_sync(watch->file);
	else if (!plan_ignores_sync(watch->path))
		disk_sync(watch->file);
	int result = watch->real->xSync(file, flags);
	sync_error = 0;
	return result;
}

static void start_watching(sqlite3_file *file, struct disk_file *on_disk, const char *path)
{
	struct watch *watch = watch_of(file);
	*watch = (struct watch){ *file->pMethods, file->pMethods, on_disk, path };
	watch->methods.xWrite = write_file;
	watch->methods.xTruncate = truncate_file;
	watch->methods.xSync = sync_file;
	file->pMethods = &watch->methods;
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
                     int *out_flags)
{
	HOLD_DISK;
	bool is_kept = path && !(flags & SQLITE_OPEN_DELETEONCLOSE) &&
	               (flags & SQLITE_OPEN_CREATE || access(path, F_OK) == 0);
	struct disk_file *on_disk = is_kept ? disk_open(path) : NULL;
	int result = real_vfs->xOpen(real_vfs, path, file, flags, out_flags);
	if (result == SQLITE_OK && on_disk)
		start_watching(file, on_disk, path);
	return result;
}

/* SQLite rebuilds the log's index after a crash, and maps it rather than writing to it. */
static bool is_simulated(const char *path)
{
	return strstr(path, ".db") && !strstr(path, ".db-shm");
}

REPLACES_LIBC int unlink(const char *name)
{
	HOLD_DISK;
	if (real_vfs && is_simulated(name))
		disk_unlink(name);
	return (int)syscall(SYS_unlinkat, AT_FDCWD, name, 0);
}

/* Nothing is really synced, which would only slow the tests. */
REPLACES_LIBC int fsync(int fd)
{
	struct stat status;
	char link[40], path[PATH_MAX];
	(void)snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fstat(fd, &status) < 0)
		return -1;
	if (!real_vfs || !S_ISDIR(status.st_mode))
		return sync_error ? fail(sync_error, -1) : 0;
	if (!realpath(link, path))
		abort();

	HOLD_DISK;
	int code = plan_next(CALL_SYNC);
	if (code)
		return fail(code, -1);
	if (!plan_ignores_sync(path))
		disk_sync_directory(path);
	return 0;
}

REPLACES_LIBC int fdatasync(int fildes)
{
	return fsync(fildes);
}

static void *await_power_failure(void *signals)
{
	int number;
	sigwait(signals, &number);
	pthread_mutex_lock(&lock);
	plan_cut_power();
}

/* The thread blocks every signal, or it would die of a SIGTERM that the daemon waits for. */
static void listen_for_power_failure(void)
{
	static sigset_t power;
	sigset_t all, before;
	pthread_t thread;
	sigemptyset(&power);
	sigaddset(&power, SIGPWR);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, await_power_failure, &power) != 0)
		abort();
	sigaddset(&before, SIGPWR);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* The client that starts the daemon loads this too. */
__attribute__((constructor)) static void install(void)
{
	static sqlite3_vfs vfs;
	if (strcmp(program_invocation_short_name, "jobfsd") != 0 || !plan_load())
		return;
	unsetenv("LD_PRELOAD");
	real_vfs = sqlite3_vfs_find(NULL);
	vfs = *real_vfs;
	vfs.zName = "faults";
	vfs.szOsFile += (int)sizeof(struct watch);
	vfs.xOpen = open_file;
	if (sqlite3_vfs_register(&vfs, true) != SQLITE_OK)
		abort();
	listen_for_power_failure();
}
