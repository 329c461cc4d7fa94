/* collector.h - giving the disk back what deleted rows left: packs, and free pages of jobs.db.
 *
 * A thread does that where at least half is garbage; store_collect() wherever it is worth a write.
 */
#pragma once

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

/* For a backup. The first waits for the round that is under way, and then no pack is removed; after
 * the second, only those above `last_pack` are; the third ends that. */
void collector_pause(struct collector *collector);
void collector_resume(struct collector *collector);
void collector_resume_above(struct collector *collector, int64_t last_pack);
void collector_end_backup(struct collector *collector);
