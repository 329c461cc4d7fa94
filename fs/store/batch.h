/* batch.h - SQL statements that are recorded now, to be run in a later transaction.
 *
 * The commit hook can then collect changed rows quickly under their owner's locks, and a commit
 * that fails can be run again. A zeroed batch is empty.
 *
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/db.h"

struct store;

struct batch {
	/* Once this buffer has failed, a change is lost, so the batch never runs. */
	struct buffer statements;
	struct buffer pins; /* released once the batch is committed */
};

/* Records a statement for db_run(). The arguments are copied. */
void batch_add(struct batch *batch, const char *sql, const struct db_value *args);

/* Marks that a change couldn't be recorded, so that the rest is never committed without it. */
void batch_set_failed(struct batch *batch);

/* Takes the pins, and releases them when the batch is committed. */
void batch_take_pins(struct batch *batch, struct buffer *pins);

/* Moves all of `from` to the end of `to`. */
void batch_move(struct batch *to, struct batch *from);

MUST_CHECK int batch_run(const struct batch *batch, struct db *db, struct error *err);

/* Runs the batch in a transaction of its own, durably, even while commits are failing, and
 * empties it. It waits as committer_run() does. */
MUST_CHECK int batch_commit_now(struct store *store, struct batch *batch, struct error *err);
