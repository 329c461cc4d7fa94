/* cache.h - unpacked tarballs, in a directory of the store that may be deleted while no job runs.
 *
 * 1. A root's name says which path it came from, and which version of that file.
 * 2. A root gets its name only once it is complete and on the disk, and loses it before it is
 *    removed.
 * 3. Whoever adds or removes a root locks the cache, so a partial root that it finds is left over.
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

/* Leases the root of the open `tarball`. If there is none, it first removes the roots of earlier
 * versions and unpacks the tarball. Closing `out_lease` ends the lease. */
MUST_CHECK int rootfs_cache_lease(const char *path, int tarball, struct rootfs_name *out_name,
                                  int *out_lease, struct error *err);

/* Removes every root that is neither leased nor in `keep`. Does nothing while a tarball is being
 * unpacked. */
MUST_CHECK int rootfs_cache_collect(const struct rootfs_name *keep, size_t count,
                                    struct error *err);
