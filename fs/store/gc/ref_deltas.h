/* ref_deltas.h - changes to reference counts, summed before they are written.
 *
 * A file's new list names nearly the same rows as the one that it replaces. Summing both leaves
 * only the difference to write, so a sync costs what changed.
 *
 * A zeroed set is empty. It is used on the committer's thread, within one transaction.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/content/object.h"
#include "fs/store/db.h"

struct ref_deltas {
	struct buffer steps[2]; /* by enum object_kind */
};

void ref_deltas_add(struct ref_deltas *ref_deltas, enum object_kind kind, int64_t id, int step);

/* Writes and forgets the changes for one kind. */
MUST_CHECK int ref_deltas_write(struct ref_deltas *ref_deltas, enum object_kind kind,
                                struct db *writer, struct error *err);
void ref_deltas_free(struct ref_deltas *ref_deltas);
