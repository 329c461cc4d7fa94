/* collector.h - giving the disk back what deleted rows left: packs, and free pages of jobs.db.
 *
 * A thread does that where at least half is garbage; store_collect() wherever it is worth a write.
 */
#pragma once

#include <pthread.h>

#include "fs/store/upkeep.h"

struct collector;

/* It rests until it is first nudged. */
MUST_CHECK int collector_start(struct store *store, struct collector **out_collector,
                               struct error *err);

/* Ends its work for good. It may be nudged until it is freed. Both take NULL. */
void collector_stop(struct collector *collector);
void collector_free(struct collector *collector);

/* Once it has stopped: a last, short round on this thread, since a store at rest is the one that
 * people measure and copy. What it doesn't get to waits for the next start. */
void collector_finish(struct collector *collector);

/* Says that rows were deleted. */
void collector_nudge(struct collector *collector);

/* Held while packs are removed, or must not be. */
pthread_mutex_t *collector_turn(struct collector *collector);
