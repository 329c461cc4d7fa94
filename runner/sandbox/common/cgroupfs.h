/* cgroupfs.h - the cgroup hierarchies that this process is in, and their files, in both versions.
 *
 * Locking: any thread may call. A function with no `err` returns 0 or a negative errno.
 */
#pragma once

#include <limits.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

enum cgroup_controller {
	CONTROLLER_MEMORY = 1 << 0,
	CONTROLLER_PIDS = 1 << 1,
	CONTROLLER_CPU = 1 << 2,
	CONTROLLER_CPU_TIME = 1 << 3, /* v1's cpuacct, which is a part of every v2 cgroup */
};

enum {
	CONTROLLERS_LIMITING = CONTROLLER_MEMORY | CONTROLLER_PIDS | CONTROLLER_CPU,
	HIERARCHIES_MAX = 5, /* one of v1 for each controller, and v2 */
};

/* All of a v1 hierarchy's controllers, as mount(2) takes them; "" for v2. */
struct cgroup_controller_list {
	char text[256];
};

struct cgroup_hierarchy {
	int version;
	unsigned controllers; /* 0 for v2, where they differ from cgroup to cgroup */
	struct cgroup_controller_list list;
	char path[PATH_MAX];       /* the directory of this process's cgroup */
	size_t mount_point_length; /* how much of `path` is the mount point */
};

/* Fills in the hierarchies that are mounted and have a controller of use, and returns how many. */
size_t cgroupfs_locate(struct cgroup_hierarchy hierarchies[HIERARCHIES_MAX]);

/* Moves `path` to the parent. False at the top. */
bool cgroupfs_move_to_parent(struct cgroup_hierarchy *hierarchy);

/* Appends the controllers' names, each after `prefix` and with `separator` between them. */
const char *cgroupfs_names(struct buffer *out, unsigned controllers, const char *prefix,
                           const char *separator);

/* The controllers that a file such as cgroup.controllers lists. */
unsigned cgroupfs_controllers(int dir, const char *file);

/* The number at the start of a file or, unless `key` is NULL, after that word at the start of a
 * line. -ENODATA where there is none, as for "max". */
MUST_CHECK int cgroupfs_read(int dir, const char *file, const char *key, uint64_t *out_value);

/* The same in two steps, for a file that is open. */
struct cgroupfs_text {
	int code;        /* the errno of reading it, or 0 */
	char text[2048]; /* a newline, and the start of the file */
};
struct cgroupfs_text cgroupfs_load(int fd);
MUST_CHECK int cgroupfs_find(const struct cgroupfs_text *file, const char *key,
                             uint64_t *out_value);

MUST_CHECK int cgroupfs_write(int dir, const char *file, const char *format, ...) PRINTF_LIKE(3, 4);
