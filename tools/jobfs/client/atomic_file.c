#include "tools/jobfs/client/atomic_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"

enum {
	PIPE_BYTES = 65536
};

int draft_create(struct draft *draft, int dir, mode_t mode, struct error *err)
{
	uint64_t random;
	AUTO_CLOSE int own = fcntl(dir, F_DUPFD_CLOEXEC, 0);
	if (own < 0 || getrandom(&random, sizeof(random), 0) < 0)
		return error_set(err, errno, "create");
	(void)snprintf(draft->name, sizeof(draft->name), ".jobfs-partial-%016" PRIx64, random);
	draft->fd = openat(own, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (draft->fd < 0)
		return error_set(err, errno, "create");
	draft->dir = take_fd(&own);
	return 0;
}

int draft_receive(struct draft *draft, const struct block *block, struct error *err)
{
	if (lseek(draft->fd, (off_t)block->offset, SEEK_SET) < 0)
		return error_set(err, errno, "write");
	for (uint64_t left = block->size; left > 0;) {
		char bytes[PIPE_BYTES];
		ssize_t got = read(block->pipe, bytes, MIN(left, sizeof(bytes)));
		if (got <= 0)
			return error_say(err, ECONNRESET,
			                 "the daemon ended before it had sent it all");
		int rc = io_write_all(draft->fd, bytes, (size_t)got);
		if (rc < 0)
			return error_set(err, -rc, "write");
		left -= (uint64_t)got;
	}
	return 0;
}

/* NFS has no RENAME_NOREPLACE, and FAT has no links. Neither way replaces a file. */
static int give_name(const struct draft *draft, const char *name)
{
	if (renameat2(draft->dir, draft->name, draft->dir, name, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL || linkat(draft->dir, draft->name, draft->dir, name, 0) < 0)
		return -1;
	return unlinkat(draft->dir, draft->name, 0);
}

int draft_publish(struct draft *draft, const char *name, bool durably, struct error *err)
{
	if ((durably && fsync(draft->fd) < 0) || close(take_fd(&draft->fd)) < 0)
		return error_set(err, errno, "write");
	if (give_name(draft, name) < 0)
		return error_set(err, errno, "create");
	close_fd(&draft->dir);
	return 0;
}

int draft_replace(struct draft *draft, const char *name, struct error *err)
{
	if (fsync(draft->fd) < 0 || close(take_fd(&draft->fd)) < 0 ||
	    renameat(draft->dir, draft->name, draft->dir, name) < 0)
		return error_set(err, errno, "write");
	close_fd(&draft->dir);
	return 0;
}

void draft_discard(struct draft *draft)
{
	close_fd(&draft->fd);
	if (draft->dir >= 0)
		unlinkat(draft->dir, draft->name, 0);
	close_fd(&draft->dir);
}

int draft_sync_directory(int dir, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 || fsync(fd) < 0 ? error_set(err, errno, "sync a directory") : 0;
}
