/* root_overlay.h - the overlay that is the root of a job with an image or a writable root.
 *
 * From the top, its layers are the job's upper if it has one, the sandbox's own layer, and the
 * image's or else the copy of /etc (etc_copy.h). These calls are for init, while the stage
 * (rootfs.h) is its working directory.
 *
 * 1. The own layer holds the generated files and every mount point, so the upper, which is kept and
 *    may be committed, gets only what the job writes.
 * 2. The image and the upper are untrusted. A path in them is resolved with the overlay as its
 *    root, and the own layer is written without following any link.
 * 3. No layer changes under a mounted overlay. So the own layer is written first, by looking at a
 *    read-only overlay of the others, the preview.
 */
#pragma once

#include "runner/sandbox/setup/mount_plan.h"

/* Mounts the overlay in the stage, and also on the new root if mount_plan_shows_overlay(). It
 * completes the plan, and marks the entries that need no mount as skipped. */
MUST_CHECK int root_overlay_mount(struct mount_plan *plan, struct error *err);

/* Gives an entry that mount_plan_binds_overlay() its `tree`. */
MUST_CHECK int root_overlay_open_entry(const struct mount_plan *plan, struct mount_entry *entry,
                                       struct error *err);

/* etc_overlay.c - where the root is no overlay, /etc is one: of an own layer and the copy. So the
 * sandbox's files in it cost no mounts. */

#define ETC_COPY_LAYER "host-etc" /* in the stage */

MUST_CHECK int etc_overlay_attach_copy(const struct mount_entry *etc, struct error *err);

/* Replaces the `tree` of a MOUNT_ENTRY_ETC, and marks the entries that need no mount as skipped. */
MUST_CHECK int etc_overlay_open(struct mount_plan *plan, struct mount_entry *etc,
                                struct error *err);

/* own_layer.c - writing the sandbox's own layer.
 *
 * Overlayfs shows a directory with the owner, mode and times that its top layer gives it. So each
 * directory of this layer takes those from the preview.
 */

/* `layer` is an empty directory. A mount point that can't be made there is left for rootfs_enter()
 * to make in the overlay, or to refuse. */
MUST_CHECK int own_layer_write(struct mount_plan *plan, int layer, int preview, struct error *err);

/* Likewise for just the entries in `etc`, whose `tree` is the preview. */
MUST_CHECK int own_layer_write_etc(struct mount_plan *plan, const struct mount_entry *etc,
                                   int layer, struct error *err);
