/* landlock_rules.h - what Landlock lets a job do in the root that its mount plan gave it. */
#pragma once

#include "runner/sandbox/common/landlock.h"
#include "runner/sandbox/setup/mount_plan.h"

/* After rootfs_enter(). */
MUST_CHECK int landlock_rules_add(const struct landlock *landlock, const struct mount_plan *plan,
                                  struct error *err);
