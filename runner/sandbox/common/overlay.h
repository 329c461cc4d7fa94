/* overlay.h - a read-only overlayfs over one directory of the host.
 *
 * An overlay has inodes of its own. The kernel finds a Unix socket's listener and a FIFO's pipe by
 * inode, so those that are seen through an overlay are not the host's.
 *
 * These behave like system calls: they return a descriptor that the caller closes, or 0, and on
 * failure -1 with errno set.
 */
#pragma once

enum {
	OVERLAYS_MAX = 2048 /* for one sandbox; each costs the daemon a descriptor */
};

/* Gives the context of a new overlay, for fsmount() and overlay_refresh(). Overlayfs wants two
 * layers, so `empty` is an empty directory outside `directory`. Both must be in this process's
 * mount namespace, and mounts below them are not shown.
 *
 * Each access through the overlay has to be allowed twice: to the process that makes it, and to
 * the credentials that this process has now. */
int overlay_create(int directory, int empty);

/* An overlay caches what each name led to, or that it led nowhere, whatever the host has done
 * since. This drops every cached name that is not in use; setup/remount.h deals with the rest.
 * Calls for one overlay must not overlap. */
int overlay_refresh(int context);
