#include "tools/jobfs/client/atomic_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"

enum {
	PIPE_BYTES = 65536
};

int atomic_file_create(struct atomic_file *atomic_file, int dir, mode_t mode, struct error *err)
{
	uint64_t random;
	AUTO_CLOSE int dir_copy = fcntl(dir, F_DUPFD_CLOEXEC, 0);
	if (dir_copy < 0 || getrandom(&random, sizeof(random), 0) < 0)
		return error_set(err, errno, "create");
	(void)snprintf(atomic_file->name, sizeof(atomic_file->name), ".jobfs-partial-%016" PRIx64,
	               random);
	atomic_file->fd =
		openat(dir_copy, atomic_file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (atomic_file->fd < 0)
		return error_set(err, errno, "create");
	atomic_file->dir = take_fd(&dir_copy);
	return 0;
}

int atomic_file_create_for(struct atomic_file *atomic_file, const char *path, struct error *err)
{
	struct stat found;
	if (lstat(path, &found) == 0)
		return error_msg(err, EEXIST, "it already exists, so nothing was exported");
	AUTO_FREE char *parent = strndup(path, (size_t)(basename(path) - path));
	AUTO_CLOSE int dir =
		parent ? open(*parent ? parent : ".", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	return dir < 0 ? error_set(err, errno, "create")
	               : atomic_file_create(atomic_file, dir, DEFFILEMODE, err);
}

int atomic_file_receive(struct atomic_file *atomic_file, const struct reply_block *block,
                        struct error *err)
{
	if (lseek(atomic_file->fd, (off_t)block->offset, SEEK_SET) < 0)
		return error_set(err, errno, "write");
	for (uint64_t left = block->size; left > 0;) {
		char bytes[PIPE_BYTES];
		ssize_t got = read(block->pipe, bytes, MIN(left, sizeof(bytes)));
		if (got <= 0)
			return error_msg(err, ECONNRESET,
			                 "the daemon ended before it had sent it all");
		int rc = io_write_all(atomic_file->fd, bytes, (size_t)got);
		if (rc < 0)
			return error_set(err, -rc, "write");
		left -= (uint64_t)got;
	}
	return 0;
}

/* Renames without replacing a file, in one of two ways: NFS has no RENAME_NOREPLACE, and FAT has no
 * hard links. */
static int rename_no_replace(const struct atomic_file *atomic_file, const char *name)
{
	if (renameat2(atomic_file->dir, atomic_file->name, atomic_file->dir, name,
	              RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL ||
	    linkat(atomic_file->dir, atomic_file->name, atomic_file->dir, name, 0) < 0)
		return -1;
	return unlinkat(atomic_file->dir, atomic_file->name, 0);
}

int atomic_file_commit(struct atomic_file *atomic_file, const char *name, bool durably,
                       struct error *err)
{
	if ((durably && fsync(atomic_file->fd) < 0) || close(take_fd(&atomic_file->fd)) < 0)
		return error_set(err, errno, "write");
	if (rename_no_replace(atomic_file, name) < 0)
		return error_set(err, errno, "create");
	close_fd(&atomic_file->dir);
	return 0;
}

int atomic_file_replace(struct atomic_file *atomic_file, const char *name, struct error *err)
{
	if (fsync(atomic_file->fd) < 0 || close(take_fd(&atomic_file->fd)) < 0 ||
	    renameat(atomic_file->dir, atomic_file->name, atomic_file->dir, name) < 0)
		return error_set(err, errno, "write");
	close_fd(&atomic_file->dir);
	return 0;
}

void atomic_file_discard(struct atomic_file *atomic_file)
{
	close_fd(&atomic_file->fd);
	if (atomic_file->dir >= 0)
		unlinkat(atomic_file->dir, atomic_file->name, 0);
	close_fd(&atomic_file->dir);
}

int atomic_file_sync_directory(int dir, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 || fsync(fd) < 0 ? error_set(err, errno, "sync a directory") : 0;
}
