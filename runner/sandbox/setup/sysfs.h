/* sysfs.h - the sandbox's /sys: the parts of the host's that describe its processors and memory,
 * and the job's own cgroup. All of it is read-only.
 *
 * A job runs without a part that the host lacks or won't let it mount.
 */
#pragma once

#include "runner/sandbox/init/resource_view.h"
#include "runner/sandbox/setup/mount_plan.h"

/* For rootfs_enter(), once the plan's entries are mounted. What those show below /sys stays.
 * `hierarchies` is from cgroup_hierarchies(). They are mounted only if the view is used, and it
 * gets their counters. */
MUST_CHECK int sysfs_mount(const struct mount_plan *plan, char *const *hierarchies,
                           struct resource_view *view, struct error *err);
