/* internal.h - becoming the one daemon of a store. Whoever holds flock() on its directory is that.
 */
#pragma once

#include "fs/base/error.h"
#include <stdbool.h>

/* Whether this user may serve the store, which exists. */
MUST_CHECK int store_lock_check_owner(const char *store_path, struct error *err);

/* Makes the store's directory if need be, and locks it. `*lock_fd` is a descriptor of it that may
 * be locked already, or -1, and is then set. The caller frees the canonical path. */
MUST_CHECK int store_lock_acquire(const char *store_path, int *lock_fd, char **out_path,
                                  struct error *err);

/* Tells clients, for good, that a service manager starts the daemon of this store of ours. */
MUST_CHECK int store_lock_mark_service(int store_fd, const char *store_path, struct error *err);

/* `jobfs doctor`: trying each thing that a job needs, and changing nothing. */

/* Prints the findings, and returns the exit status: 1 if jobs can't run. */
int doctor_run(const char *store_path, bool as_json);
