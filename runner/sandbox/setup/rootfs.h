/* rootfs.h - assembling a mount plan into a root file system, and moving into it. */
#pragma once

#include "runner/sandbox/init/resource_view.h"
#include "runner/sandbox/setup/mount_plan.h"

/* For init, after sources_open(). On success nothing of the host is mounted but the plan's own
 * binds and those of sysfs.h, and only the artifacts, scratch, the spaces given for writing and
 * what the policy allows of a writable root are writable. `hierarchies` is for sysfs_mount(), and
 * the view gets its files. */
MUST_CHECK int rootfs_enter(struct mount_plan *plan, char *const *hierarchies,
                            struct resource_view *view, struct error *err);

/* For a remount, after tmpfs_enter(): attaches the entry's `tree` in the stage, and masks what is
 * hidden in it. */
MUST_CHECK int rootfs_stage_entry(struct mount_entry *entry, struct error *err);

/* Checks, with the calling process's rights, that the job has what it was promised. */
MUST_CHECK int rootfs_check(struct mount_plan *plan, struct error *err);

/* tmpfs.c - the memory file systems from which a sandbox's own files and directories are bound.
 *
 * They are mounted at STAGE_PATH in the old root, which is called the stage, and outlive it only
 * through their binds. One tmpfs holds the new root and the generated files; another, of the
 * policy's size, holds all scratch. tmpfs_enter() changes the working directory to the stage, which
 * the other calls rely on.
 */

/* Any directory would do that every host has and that is no longer needed: the devices are open. */
#define STAGE_PATH "/dev"

/* The new root: a mount point, relative to the stage. */
#define TMPFS_NEW_ROOT "root"

#define TMPFS_EMPTY_DIRECTORY "empty"

/* `out_ca_stores` is the only way to write CA_STORES_PATH. */
MUST_CHECK int tmpfs_enter(uint64_t scratch_bytes, int *out_ca_stores, struct error *err);

/* Gives a text, a copy or a directory in memory its `tree`. Leaves other entries alone. */
MUST_CHECK int tmpfs_create_entry(struct mount_entry *entry, int ca_stores, struct error *err);

/* Covers `mount_point` with an empty, read-only directory or file. As a system call: 0 or -1. */
MUST_CHECK int tmpfs_mask(int mount_point);
