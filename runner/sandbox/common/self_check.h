/* self_check.h - what init observes of itself once it is confined, for host/attestation.c to
 * verify.
 *
 * That a call succeeded is no evidence: a filter or an emulator above jobfs can answer so and do
 * nothing. Each fact is read back from the kernel, or shown by a call that has to fail.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

enum {
	NAMESPACE_KINDS = 7
};

extern const char *const self_check_namespace_kinds[NAMESPACE_KINDS];

/* The inode number of this process's namespace of that kind; 0 if it can't be told. */
uint64_t self_check_namespace(const char *kind);

/* In the builder: opens a harmless file of the host, which only Landlock will keep init from
 * reopening. Returns the descriptor. */
MUST_CHECK int self_check_open_canary(struct error *err);

/* In init: runs every check. `landlock_abi` is that of the rules that were applied, or 0, and
 * `isolated` is from isolate_verify(). NULL for no memory. */
json_t *self_check_run(const char *policy_hash, int canary, int landlock_abi, bool isolated);
