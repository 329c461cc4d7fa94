/* atomic_file.h - a file that gets its name only once it is whole.
 *
 * Until then it is ".jobfs-partial-" and some digits, in the same directory.
 *
 * Ownership: start one as NO_DRAFT. draft_discard() removes it unless it was published, and leaves
 *            NO_DRAFT behind, as draft_publish() does.
 * Errors don't name the file, which the caller knows better.
 */
#pragma once

#include <sys/types.h>

#include "tools/jobfs/client/request.h"

struct draft {
	int dir, fd;
	char name[40];
};

#define NO_DRAFT ((struct draft){ .dir = -1, .fd = -1 })

/* The umask applies to `mode`. It keeps its own descriptor of the directory. */
MUST_CHECK int draft_create(struct draft *draft, int dir, mode_t mode, struct error *err);

/* Moves the block's bytes from their pipe to their offset. */
MUST_CHECK int draft_receive(struct draft *draft, const struct block *block, struct error *err);

/* With `durably`, the bytes reach the disk before the name is given. -EEXIST if that is taken. */
MUST_CHECK int draft_publish(struct draft *draft, const char *name, bool durably,
                             struct error *err);
/* The same, durably, in the place of a file that the caller knows to be its own. */
MUST_CHECK int draft_replace(struct draft *draft, const char *name, struct error *err);
void draft_discard(struct draft *draft);

/* Waits until the names in a directory are on the disk. */
MUST_CHECK int draft_sync_directory(int dir, const char *path, struct error *err);
