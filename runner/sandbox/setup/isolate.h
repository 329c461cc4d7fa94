/* isolate.h - cutting a job off from the sockets and FIFOs in the host's directories that it sees.
 *
 * A read-only bind stops neither connect() nor reading a FIFO, so each bind of such a directory is
 * replaced by overlays (overlay.h), one for each mount and btrfs subvolume in it.
 *
 * 1. No mount of the host stays in the tree, but for a regular file and a file system that can hold
 *    no socket or FIFO.
 * 2. Where root's daemon could not map owners, an overlay is made with the caller's credentials,
 *    so the job reads nothing there that its caller may not.
 * 3. In a user namespace the kernel refuses an overlay of a directory that has one of the host's
 *    mounts below it. Such a directory is rebuilt in memory, from the names that it has now.
 */
#pragma once

#include "fs/base/wire.h"
#include "runner/sandbox/setup/mount_plan.h"

/* After sources_open(), with the same rights. It replaces entries' trees and fills the plan's
 * `overlays`. Root's builder moves to a mount namespace of its own. */
MUST_CHECK int isolate_sources(struct mount_plan *plan, struct error *err);

/* Hands the plan's `overlays` to the daemon, which keeps the capability that a refresh takes. */
MUST_CHECK int isolate_send_overlays(struct mount_plan *plan, struct wire *daemon,
                                     struct error *err);

/* In the finished root: whether the kernel shows another file system than the host's at each place
 * that needs one. */
bool isolate_verify(const struct mount_plan *plan);
