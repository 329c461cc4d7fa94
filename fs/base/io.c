#include "fs/base/io.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"

int io_write_all(int fd, const void *bytes, size_t size)
{
	for (const char *next = bytes; size > 0;) {
		ssize_t written = write(fd, next, size);
		if (written >= 0) {
			next += written;
			size -= (size_t)written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -errno;
		}
	}
	return 0;
}

int io_read_file(int dir_fd, const char *path, size_t limit, struct buffer *out, struct error *err)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_set(err, errno, "open '%s'", path);

	for (size_t total = 0; total <= limit;) {
		char block[16384];
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)));
		if (got < 0)
			return error_set(err, errno, "read '%s'", path);
		if (!buffer_append(out, block, (size_t)got))
			return error_oom(err);
		if (got == 0)
			return 0;
		total += (size_t)got;
	}
	return error_msg(err, EFBIG, "'%s' is larger than the limit of %s", path,
	                 size_format(limit).text);
}

DIR *io_open_listing(int at, const char *path)
{
	AUTO_CLOSE int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (listing)
		take_fd(&fd);
	return listing;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

int io_remove_tree(const char *path, struct error *err)
{
	const int open_directories = 16;
	if (nftw(path, remove_one, open_directories, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 &&
	    errno != ENOENT)
		return error_set(err, errno, "remove '%s'", path);
	return 0;
}
