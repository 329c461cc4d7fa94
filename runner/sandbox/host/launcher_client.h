/* launcher_client.h - the daemon's end of jobfs-launcher, the small process that sandboxes are
 * cloned from.
 *
 * The launcher has one thread and holds no descriptor of the store or of /dev/fuse. It outlives the
 * daemon just long enough to kill every sandbox and abort the FUSE connection.
 *
 * Ownership: launcher_start() hands you the launcher and launcher_stop() ends it; NULL is fine.
 * Locking:   call launcher_start() and launcher_stop() on the main thread, with no sandbox left;
 *            the rest on any thread.
 */
#pragma once

#include <sys/types.h>

#include "runner/sandbox/common/spec.h"

struct launcher;

MUST_CHECK int launcher_start(struct launcher **out_launcher, struct error *err);
void launcher_stop(struct launcher *launcher);

/* Its `id_range` is the one that a job with an image or a writable root gets. */
struct job_user launcher_job_user(const struct launcher *launcher);

/* Names the mount whose connection is to be aborted if the daemon dies; NULL for none. */
MUST_CHECK int launcher_set_abort_mount(struct launcher *launcher, const char *path,
                                        struct error *err);
