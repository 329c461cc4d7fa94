/* plan.h - which call goes wrong, and how. The daemon's environment says:
 *
 *   FAULT_CALL    "write" or "sync". Truncating is a write, and a directory's sync is a sync
 *   FAULT_AT      which of those calls, from 1
 *   FAULT_ERRNO   the number that it fails with, or 0 to cut the power before it
 *   FAULT_MARK    a file that is made when the fault is triggered
 *   FAULT_LASTS   1 if every write and sync then fails too, until that file is removed
 *   FAULT_SEED    chooses what becomes of the changes that weren't synced
 *   FAULT_IGNORE  a pattern of paths whose syncs are reported as done, and aren't. Optional
 *
 * Locking: the caller's.
 */
#pragma once

#include <stdbool.h>

enum call {
	CALL_WRITE,
	CALL_SYNC
};

/* Returns whether there is a plan. */
bool plan_load(void);

/* Counts a call, and returns the errno that it must fail with or 0, unless it cuts the power. */
int plan_next(enum call call);

bool plan_ignores_sync(const char *path);

_Noreturn void plan_cut_power(void);
