#include "runner/sandbox/common/fetch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"

static int send_size(int pipe, int64_t size)
{
	return io_write_all(pipe, &size, sizeof(size));
}

static int send_file(const char *path, int pipe)
{
	struct stat status;
	AUTO_CLOSE int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (file < 0 || fstat(file, &status) < 0)
		return send_size(pipe, -errno);
	if (!S_ISREG(status.st_mode))
		return send_size(pipe, -EINVAL);

	int rc = send_size(pipe, status.st_size);
	for (size_t left = (size_t)status.st_size; rc == 0 && left > 0;) {
		char block[65536];
		ssize_t got = read(file, block, MIN(left, sizeof(block)));
		if (got <= 0)
			return -EIO;
		rc = io_write_all(pipe, block, (size_t)got);
		left -= (size_t)got;
	}
	return rc;
}

/* The child is no more dumpable than init, so the job can't reach the pipe. */
void fetch_start(const char *path, int pipe)
{
	pid_t pid = fork();
	if (pid < 0)
		send_size(pipe, -errno);
	if (pid != 0)
		return;
	if (dup2(pipe, STDOUT_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		_exit(1);
	_exit(send_file(path, STDOUT_FILENO) < 0);
}

int fetch_await(int pipe, int64_t deadline, uint64_t *out_size, struct error *err)
{
	struct pollfd wait = { .fd = pipe, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&wait, 1, clock_poll_timeout(deadline))) <= 0)
		return error_msg(err, ETIMEDOUT, "no answer came in time");
	int64_t size;
	if (read(pipe, &size, sizeof(size)) != sizeof(size))
		return error_msg(err, ECONNRESET, "the process that was to read it was killed");
	if (size == -EINVAL)
		return error_msg(err, EINVAL, "it is not a regular file");
	if (size < 0)
		return error_set(err, (int)-size, "open it");
	*out_size = (uint64_t)size;
	return 0;
}
