/* io.h - whole reads and writes on blocking descriptors, and listing or removing a directory. */
#pragma once

#include <dirent.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* Returns 0 or a negative errno. Also waits on a descriptor that someone made non-blocking. */
MUST_CHECK int io_write_all(int fd, const void *bytes, size_t size);

/* Appends the file at `path` (relative to dir_fd) to `out`. -EFBIG past `limit` bytes. */
MUST_CHECK int io_read_file(int dir_fd, const char *path, size_t limit, struct buffer *out,
                            struct error *err);

/* As opendir(), with a `path` that is relative to the directory `at`. The caller closes it. */
DIR *io_open_listing(int at, const char *path);

/* As `rm -rf`: it follows no link, enters no other file system, and takes a missing path. */
MUST_CHECK int io_remove_tree(const char *path, struct error *err);
