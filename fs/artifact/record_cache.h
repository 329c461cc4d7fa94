/* record_cache.h - a job's records as they will be once all that was written of them is committed. It
 * holds only those that aren't yet, so the publisher never waits for a commit, and its memory
 * doesn't grow with the job.
 *
 * Ownership: ledger_new() hands you the ledger, or NULL for no memory, and ledger_free() ends it;
 *            NULL is fine. It borrows the store.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/artifact/publisher.h"
#include "fs/store/tables/record_rows.h"

struct ledger;

struct ledger *ledger_new(struct store *store);
void ledger_free(struct ledger *ledger);

/* Says which volume and epoch the next calls are about. */
void ledger_turn_to(struct ledger *ledger, const struct volume_row *volume);

/* Start it zeroed, and end its `record`. */
struct posting {
	struct stored_record record;
	uint64_t base; /* what was there at the last checkpoint, as a digest; 0 for nothing */
};

MUST_CHECK int ledger_get(struct ledger *ledger, const char *path, struct posting *out_posting,
                          struct error *err);

/* Puts `row` in the place of `old`, unless it is the same. NULL drops it. */
MUST_CHECK int ledger_put(struct ledger *ledger, const char *path, const struct posting *old,
                          const struct record_row *row, struct batch *batch, struct error *err);

/* Says that all puts so far were submitted. */
void ledger_submitted(struct ledger *ledger, uint64_t ticket);

/* As record_paths(). It may name a path twice, or one that has no record any more. */
MUST_CHECK int ledger_paths(struct ledger *ledger, uint64_t ino, struct buffer *out_paths,
                            struct error *err);

/* Of this epoch. */
struct change_counts ledger_counts(const struct ledger *ledger);

/* About what the rows of earlier epochs take that were replaced since the last call. */
uint64_t ledger_take_replaced(struct ledger *ledger);
