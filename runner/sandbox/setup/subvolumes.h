/* subvolumes.h - finding the btrfs subvolumes below a directory.
 *
 * Each subvolume numbers its inodes from 256, and only its device number tells them from another's.
 * An overlay gives all its files one device number, so each subvolume needs an overlay of its own.
 */
#pragma once

#include "fs/base/buffer.h"

/* Appends to `paths` a malloc'ed char * for each subvolume below `dir`, a directory on btrfs whose
 * path is `dir_path`. It leaves out those inside another of them, and those in a directory that
 * this process may not list. It needs no privilege, and sets paths->failed if out of memory. */
void subvolumes_find(int dir, const char *dir_path, struct buffer *paths);
