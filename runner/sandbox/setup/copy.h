/* copy.h - the writable copies that a job starts with.
 *
 * No one process has the rights for both ends. A reader with the caller's rights walks the sources
 * on the host (copy_reader.c), and init, with the job's rights, writes what it is sent.
 *
 * Ownership: copies_start() fills a zeroed `copies`, and copies_make() ends it.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/setup/mount_plan.h"

struct copies {
	bool started;
	struct wire reader;
	int keepalive_fd; /* the reader is killed when this is closed */
};

/* In the builder, while it still has the daemon's rights. */
MUST_CHECK int copies_start(struct copies *copies, const struct mount_plan *plan,
                            struct error *err);

/* In init, inside the sandbox's root and without privileges, but before Landlock. It takes as long
 * as the sources are large. */
MUST_CHECK int copies_make(struct copies *copies, struct mount_plan *plan, struct error *err);

/* copy_reader.c - the process that reads the sources of a job's copies with its caller's rights.
 *
 * It opens each name relative to its directory and follows no link, so whatever is renamed or
 * replaced meanwhile, it stays in the tree. For each copy it sends one item (see wire.h):
 *
 *   {type: "file", name, mode, seconds, nanoseconds, size, id}   with a descriptor to read; `id` is
 *                                                       only for a file of several names
 *   {type: "link", name, seconds, nanoseconds, target}
 *   {type: "directory", name, mode, seconds, nanoseconds}        then its items, then {type: "end"}
 *   {type: "omission", name, reason}
 *   {error}                                                      instead of any, and as the last
 */

enum {
	COPY_DEPTH_MAX = 256 /* directories in one another; each holds a descriptor at both ends */
};

_Noreturn void copy_reader_run(const struct mount_plan *plan, int socket);
