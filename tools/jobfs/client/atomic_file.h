/* atomic_file.h - a file that gets its name only once it is whole.
 *
 * Until then it is ".jobfs-partial-" and some digits, in the same directory.
 *
 * Ownership: start one as ATOMIC_FILE_INIT. atomic_file_discard() removes it unless it was
 * published, and leaves ATOMIC_FILE_INIT behind, as atomic_file_commit() does. Errors don't name
 * the file, which the caller knows better.
 */
#pragma once

#include <sys/types.h>

#include "tools/jobfs/client/request.h"

struct atomic_file {
	int dir, fd;
	char name[40];
};

#define ATOMIC_FILE_INIT ((struct atomic_file){ .dir = -1, .fd = -1 })

/* The umask applies to `mode`. It keeps its own descriptor of the directory. */
MUST_CHECK int atomic_file_create(struct atomic_file *atomic_file, int dir, mode_t mode,
                                  struct error *err);

/* Moves the block's bytes from their pipe to their offset. */
MUST_CHECK int atomic_file_receive(struct atomic_file *atomic_file, const struct reply_block *block,
                                   struct error *err);

/* With `durably`, the bytes reach the disk before the name is given. -EEXIST if that is taken. */
MUST_CHECK int atomic_file_commit(struct atomic_file *atomic_file, const char *name, bool durably,
                                  struct error *err);
/* The same, durably, in the place of a file that the caller knows to be its own. */
MUST_CHECK int atomic_file_replace(struct atomic_file *atomic_file, const char *name,
                                   struct error *err);
void atomic_file_discard(struct atomic_file *atomic_file);

/* Waits until the names in a directory are on the disk. */
MUST_CHECK int atomic_file_sync_directory(int dir, const char *path, struct error *err);
