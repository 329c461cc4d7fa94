/* batch.h - statements that were written down to be run in a later transaction.
 *
 * A snapshot can then be taken quickly under its owner's locks, and a commit that fails can be
 * run again. A zeroed batch is empty. One thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/db.h"

struct batch {
	struct buffer
		statements; /* once this has failed a change is lost, so the batch never runs */
	struct buffer pins; /* to release once it is committed */
};

/* As db_run(), but later. The arguments are copied. */
void batch_add(struct batch *batch, const char *sql, const struct db_value *args);

/* Says that a change couldn't be written down, so that the rest is never committed without it. */
void batch_set_failed(struct batch *batch);

/* Takes the pins, and releases them when the batch is committed. */
void batch_take_pins(struct batch *batch, struct buffer *pins);

/* Moves all of `from` to the end of `to`. */
void batch_move(struct batch *to, struct batch *from);

MUST_CHECK int batch_run(const struct batch *batch, struct db *db, struct error *err);
