/* pins.h - protection from deletion for the chunks and lists that only memory refers to so far.
 *
 * Ownership: a set of pins is a buffer of ids, which its holder gives back with pins_release().
 * Locking:   any thread may call; a set is its holder's to guard.
 */
#pragma once

#include "fs/base/buffer.h"

struct pin_table;

/* NULL for no memory. */
struct pin_table *pin_table_new(void);
void pin_table_free(struct pin_table *table);

/* Pins an id. -ENOENT if its row is being deleted. The row may be gone already, so read it after
 * pinning it. */
MUST_CHECK int pins_add(struct pin_table *table, int64_t id, struct buffer *pins);

/* For the reaper and the evictor: returns false if the id is pinned, and otherwise keeps it from
 * being pinned until `claimed` is released. */
bool pins_claim_for_delete(struct pin_table *table, int64_t id, struct buffer *claimed);

void pins_release(struct pin_table *table, struct buffer *pins);

/* For the evictor: while `defers` is set, whatever is or gets pinned stays pinned. */
void pins_defer_releases(struct pin_table *table, bool defers);

/* Moves all of `from` to `to`. Without memory for that, the ids stay pinned for good. */
void pins_move(struct buffer *to, struct buffer *from);
