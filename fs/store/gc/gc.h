/* gc.h - giving the disk back what deleted rows left: packs, and free pages of jobs.db.
 *
 * A thread does that where at least half is garbage; store_collect() wherever it is worth a write.
 */
#pragma once

#include "fs/store/db.h"
#include "fs/store/gc/ref_deltas.h"
#include "fs/store/maintenance.h"
#include "fs/store/store.h"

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
void collector_wake(struct collector *collector);

/* For a backup. The first waits for the round that is under way, and then no pack is removed; after
 * the second, only those above `last_pack` are; the third ends that. */
void collector_pause(struct collector *collector);
void collector_resume(struct collector *collector);
void collector_resume_above(struct collector *collector, int64_t last_pack);
void collector_end_backup(struct collector *collector);

/* Removing packs that hold garbage, after moving what is live to the newest.
 *
 * A chunk is appended to its new pack, then its row is changed, and only then is the old pack
 * removed. A crash in between leaves a copy that no row points to, which is garbage like any other.
 *
 * Locking: with the collector's turn.
 */

/* Those above `spared` of which half is garbage or, if `thorough`, a thirty-second. A pack that
 * can't be read is left as it is, and is the error once the others are done. */
MUST_CHECK int compact_packs(struct store *store, int64_t spared, bool thorough,
                             const struct progress *progress, struct error *err);

/* Deleting removed volumes, and the versioned rows that no layer shows any more. */

/* Where the pass over a stale volume has got to. Zeroed at first. */
struct pruner {
	int64_t volume;
	int64_t stale; /* its count when the pass began; 0 between passes */
	size_t table;
	int64_t after;         /* the last key that was looked at, */
	char after_path[8192]; /* or that of a record */
};

/* One transaction that changes about `limit` rows. Returns 0 if there was nothing to do, else 1. */
MUST_CHECK int prune_some(struct db *writer, struct pruner *pruner, int64_t limit,
                          struct error *err);

/* Deleting the rows that nothing refers to: those that no volume shows, and then the lists
 * and chunks that they leave unused. On the committer's thread. */

/* Where a pass has got to. Zeroed at first. */
struct reaper {
	struct pruner pruner;
	int64_t after_list, after_chunk;
	unsigned passes;   /* since it last rested */
	bool left_unused;  /* this pass has deleted lists */
	bool is_disk_full; /* the disk is full, so a transaction must be tiny */
};

/* Two short transactions at most. Returns 1 if there is more to do, 0 if not. */
MUST_CHECK int reap_some(struct store *store, struct reaper *reaper, struct error *err);

/* The end of a commit's transaction: deletes a few unused lists, which are mostly those that it has
 * replaced, and writes the tally. Release `doomed` once the transaction has ended. */
MUST_CHECK int reap_replaced(struct store *store, struct ref_deltas *ref_deltas,
                             struct buffer *doomed, struct error *err);
