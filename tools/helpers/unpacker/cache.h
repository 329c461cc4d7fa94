/* cache.h - unpacked tarballs, in a directory of the store that may be deleted while no job runs.
 *
 * 1. A root's name says which path it came from, and which version of that file.
 * 2. It gets that name only once it is whole and on the disk, and loses it before it is removed.
 * 3. Whoever adds or removes holds a lock on the cache, so what else it finds there is debris.
 * 4. A lease is a shared lock on a root, which is then not removed.
 *
 * The cache is the working directory from rootfs_cache_enter() on.
 */
#pragma once

#include <sys/stat.h>

#include "fs/base/error.h"

struct rootfs_name {
	char text[80];
};

MUST_CHECK int rootfs_cache_enter(const char *store, struct error *err);

struct rootfs_name rootfs_cache_name(const char *path, const struct stat *status);

/* Unpacks the open `tarball` unless that was done, after removing its earlier versions. */
MUST_CHECK int rootfs_cache_lease(const char *path, int tarball, struct rootfs_name *out_name,
                                  int *out_lease, struct error *err);

/* Removes all that is neither leased nor named. Does nothing while a tarball is being unpacked. */
MUST_CHECK int rootfs_cache_collect(const struct rootfs_name *keep, size_t count,
                                    struct error *err);
