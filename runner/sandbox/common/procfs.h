/* procfs.h - reading small files of /proc, without allocating. */
#pragma once

#include <fcntl.h>

#include "fs/base/cleanup.h"

enum {
	INIT_PID = 1 /* as the sandbox sees it */
};

struct fd_path {
	char text[32];
};

/* The link that leads to what a descriptor of this process has open. */
static inline struct fd_path fd_path(int fd)
{
	struct fd_path path;
	(void)snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

/* Gives as much of a file as one read brings, as a string. It is "" if the process is gone. */
static inline const char *procfs_read(int dir, const char *path, char *text, size_t size)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
	text[MAX(got, 0)] = '\0';
	return text;
}
