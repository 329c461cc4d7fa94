/* ref_deltas.h - changes to the counts of references, summed before they are written.
 *
 * A file's new list names nearly the same rows as the one that it replaces. Counting both in one
 * tally leaves only the difference to write, so a sync costs what changed.
 *
 * A zeroed tally is empty. On the committer's thread, within one transaction.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/db.h"
#include "fs/store/content/object.h"

struct tally {
	struct buffer steps[2]; /* by enum object_kind */
};

void tally_add(struct tally *tally, enum object_kind kind, int64_t id, int step);

/* Writes and forgets the changes for one kind. */
MUST_CHECK int tally_write(struct tally *tally, enum object_kind kind, struct db *writer,
                           struct error *err);
void tally_free(struct tally *tally);
