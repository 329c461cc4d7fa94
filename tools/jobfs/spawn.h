/* spawn.h - starting jobfsd, as protocol.h describes. */
#pragma once

#include "fs/base/error.h"

/* Hands the store's locked directory to a new daemon, and waits until that serves or has failed.
 * Takes lock_fd. The child allocates between fork and exec, which glibc allows beside threads. */
MUST_CHECK int spawn_daemon(const char *store_path, int lock_fd, struct error *err);
