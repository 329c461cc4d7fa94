/* pinned.h - finding the names that a sandbox's processes keep stale in an overlay.
 *
 * overlay_refresh() can't drop a name that is pinned: open, mapped or a working directory, or a
 * parent of such a name. A pinned name is stale once the host has removed or replaced it.
 *
 * Ownership: a set of pinned paths is a JSON object that the caller releases. Each key is a path in
 *            the sandbox, and its value is true if a descriptor has the path open.
 */
#pragma once

#include "runner/sandbox/setup/mount_plan.h"

/* The pinned paths that lie in a grant, whose `resolved_target` must be set. `proc` is the
 * sandbox's /proc. NULL if out of memory. */
json_t *pinned_find(int proc, const struct mount_plan *plan);

/* Whether any of the paths lies in the entry, and in no other that is mounted below it. */
bool pinned_has_entry(json_t *pinned, const struct mount_plan *plan,
                      const struct mount_entry *entry);

/* Whether one of those is stale. `view` is the entry's root as the job sees it, and the entry's
 * `tree` is the host's directory. False if the two are different directories altogether. */
bool pinned_is_stale(json_t *pinned, const struct mount_plan *plan, const struct mount_entry *entry,
                     int view);
