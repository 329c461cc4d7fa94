/* internal.h - what main() uses: the lock that makes this process a store's one daemon, which is
 * flock() on the store's directory, and `jobfs doctor`. */
#pragma once

#include "fs/base/error.h"
#include <stdbool.h>

/* Fails unless this user may serve the store, which must exist. */
MUST_CHECK int store_lock_check_owner(const char *store_path, struct error *err);

/* Makes the store's directory if need be, and locks it. `*lock_fd` is a descriptor of the
 * directory, which may be locked already, or -1 to have one opened. The caller frees the canonical
 * path. */
MUST_CHECK int store_lock_acquire(const char *store_path, int *lock_fd, char **out_path,
                                  struct error *err);

/* Marks our store permanently, so that clients know that a service manager starts its daemon. */
MUST_CHECK int store_lock_mark_service(int store_fd, const char *store_path, struct error *err);

/* Tries each thing that a job needs, changes nothing, and prints the findings. Returns the exit
 * status: 1 if jobs can't run. */
int doctor_run(const char *store_path, bool as_json);
