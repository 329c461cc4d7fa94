/* fuse_abort.h - aborting the FUSE connection of a daemon that has died.
 *
 * A thread of the daemon can outlive SIGKILL, waiting in the kernel for a request that nobody will
 * answer. It keeps /dev/fuse open, so every user of the mount would hang until the next boot.
 *
 * Ownership: the caller closes the abort descriptor. It stands for one connection, and does nothing
 *            once that has ended, even if another has taken its number.
 */
#pragma once

#include "fs/base/error.h"

/* Opens the abort file of the mount's connection, and never touches the mount itself. -EOPNOTSUPP
 * where this user has no means to abort it. */
MUST_CHECK int fuse_abort_open(const char *mount_point, int *out_abort_fd, struct error *err);

void fuse_abort_trigger(int abort_fd);
