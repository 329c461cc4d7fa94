/* atomic_file.h - a file that gets its name only once it is complete.
 *
 * Until then it is named ".jobfs-partial-" and some digits, in the same directory. Errors don't
 * name the file, so the caller should.
 *
 * Ownership: start one as ATOMIC_FILE_INIT. atomic_file_discard() removes the file unless it was
 *            committed. Discarding and committing both leave the struct ready for reuse.
 */
#pragma once

#include <sys/types.h>

#include "tools/jobfs/client/request.h"

struct atomic_file {
	int dir, fd;
	char name[40];
};

#define ATOMIC_FILE_INIT ((struct atomic_file){ .dir = -1, .fd = -1 })

/* Creates the temporary file. The umask applies to `mode`, and `dir` is duplicated. */
MUST_CHECK int atomic_file_create(struct atomic_file *atomic_file, int dir, mode_t mode,
                                  struct error *err);

/* As atomic_file_create(), in the directory of an export's `path`; -EEXIST if that path exists. */
MUST_CHECK int atomic_file_create_for(struct atomic_file *atomic_file, const char *path,
                                      struct error *err);

/* Copies the block's bytes from its pipe to its offset in the file. */
MUST_CHECK int atomic_file_receive(struct atomic_file *atomic_file, const struct reply_block *block,
                                   struct error *err);

/* Renames the file to `name`; -EEXIST if that exists. With `durably`, syncs the file first. */
MUST_CHECK int atomic_file_commit(struct atomic_file *atomic_file, const char *name, bool durably,
                                  struct error *err);
/* Like a durable commit, but replaces a file, which the caller must know to be its own. */
MUST_CHECK int atomic_file_replace(struct atomic_file *atomic_file, const char *name,
                                   struct error *err);
void atomic_file_discard(struct atomic_file *atomic_file);

/* Waits until the names in a directory are on the disk. */
MUST_CHECK int atomic_file_sync_directory(int dir, const char *path, struct error *err);
