/* bind_mount.h - making binds, and the places to attach them, by descriptor.
 *
 * These behave like system calls: they return a descriptor that the caller closes, or 0, and on
 * failure -1 with errno set.
 */
#pragma once

#include <linux/openat2.h>
#include <sys/mount.h>

#include "fs/base/buffer.h"

#define BIND_READ_ONLY (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* Opens with O_PATH and these RESOLVE_* flags. */
int bind_open_path(int dir, const char *path, uint64_t resolve);

/* A detached, private bind of `path` ("" for `dir` itself) and every mount below it, with these
 * MOUNT_ATTR_* flags added. Once attached, the descriptor stands for the mount's root. */
int bind_open(int dir, const char *path, uint64_t attributes);
int bind_attach(int tree, int mount_point);

/* Whether something is mounted at `fd`. This asks no FUSE or NFS server. */
bool bind_is_mount_root(int fd);

/* False for a mask, a rebuilt directory and a plain bind, none of which caches the host's names. */
bool bind_is_in_overlay(int fd);

/* Opens `path` as if `root` were "/", creating what is missing: directories, and at the end an
 * empty file if `is_file`. No link leads out of `root`. Appends the resolved path, which has no
 * links, to the empty `resolved`. */
int bind_open_target(int root, const char *path, bool is_file, struct buffer *resolved);

/* Resolves `path` as bind_open_target() would, but creates nothing. */
int bind_resolve_target(int root, const char *path, struct buffer *resolved);
