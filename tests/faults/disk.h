/* disk.h - what a disk would hold if the power failed now.
 *
 * The real files play the kernel's cache, and have every change at once. This keeps, in memory,
 * each file as it was last synced and the changes since, and the same for each name. It assumes no
 * more than POSIX does: syncing a file says nothing of its name, or of any other file.
 *
 * Locking: the caller's.
 * Failure: aborts, since a test mustn't go on with a simulation that is wrong.
 */
#pragma once

#include <stddef.h>

struct disk_file;

void disk_seed(unsigned seed);

/* Call it before the real open. A file that is there already is taken to be durable. */
struct disk_file *disk_open(const char *path);
void disk_unlink(const char *path);
void disk_sync_directory(const char *path);

void disk_write(struct disk_file *file, size_t offset, const void *bytes, size_t size);
void disk_truncate(struct disk_file *file, size_t size);
void disk_sync(struct disk_file *file);

/* Linux marks pages clean when it fails to write them, so no later sync makes up for this one. */
void disk_fail_sync(struct disk_file *file);

/* Replaces the real files. Each change that wasn't synced is dropped, kept or torn. */
void disk_lose_power(void);
