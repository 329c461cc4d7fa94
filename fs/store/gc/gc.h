/* gc.h - garbage collection: deleting the rows that nothing refers to, and giving the disk back the
 * space that they used.
 *
 *   prune.c      deletes removed volumes, and the versioned rows that no layer shows
 *   reap.c       drives pruning, and deletes the lists and chunks that are left unused
 *   compact.c    rewrites the packs that hold garbage
 *   collector.c  drives compacting, and shrinks jobs.db
 *
 * Pruning and reaping run on the committer's thread. The collector's thread compacts where at least
 * half is garbage, and store_collect() wherever that is worth a write.
 */
#pragma once

#include "fs/store/db.h"
#include "fs/store/gc/ref_deltas.h"
#include "fs/store/maintenance.h"
#include "fs/store/store.h"

struct collector;

/* Starts the collector's thread, which does nothing until collector_wake(). */
MUST_CHECK int collector_start(struct store *store, struct collector **out_collector,
                               struct error *err);

/* collector_stop() ends the thread for good. The collector may still be woken until it is freed.
 * Both take NULL. */
void collector_stop(struct collector *collector);
void collector_free(struct collector *collector);

/* After collector_stop(): runs a last, short round on the caller's thread, since a store at rest is
 * the one that people measure and copy. What the round doesn't get to waits for the next start. */
void collector_finish(struct collector *collector);

/* Says that rows were deleted. A round then starts within a second. */
void collector_wake(struct collector *collector);

/* collector_pause() waits for the round that is under way. No pack is then removed until the same
 * thread resumes the collector. A round waits for the committer, so the rule of committer.h about
 * locks holds here too. */
void collector_pause(struct collector *collector);
void collector_resume(struct collector *collector);

/* For a backup: resumes, but removes only packs above `last_pack` until collector_end_backup(). */
void collector_resume_above(struct collector *collector, int64_t last_pack);
void collector_end_backup(struct collector *collector);

/* Removes the packs above `spared` of which half is garbage or, if `thorough`, a thirty-second,
 * after moving their live chunks to the newest pack. A pack that can't be read is left as it is,
 * and is the error once the others are done. The caller holds the collector's round lock.
 *
 * A chunk is appended to its new pack, then its row is changed, and only then is the old pack
 * removed. A crash in between leaves a copy that no row points to, which is garbage like any other.
 */
MUST_CHECK int compact_packs(struct store *store, int64_t spared, bool thorough,
                             const struct progress *progress, struct error *err);

/* Where the pass over a stale volume has got to. Zeroed at first. */
struct pruner {
	int64_t volume;
	int64_t stale; /* its count when the pass began; 0 between passes */
	size_t table;
	int64_t after;         /* the last key that was looked at, if it is a number */
	char after_path[8192]; /* the last key, if it is a record's path */
};

/* Prunes about `limit` rows in one transaction. Returns 0 if there was nothing to do, else 1. */
MUST_CHECK int prune_some(struct db *writer, struct pruner *pruner, int64_t limit,
                          struct error *err);

/* Where a pass of reaping has got to. Zeroed at first. */
struct reaper {
	struct pruner pruner;
	int64_t after_list, after_chunk;
	unsigned passes;   /* since the reaper was last idle */
	bool left_unused;  /* this pass has deleted lists */
	bool is_disk_full; /* the disk is full, so a transaction must be tiny */
};

/* Deletes rows that no volume shows, and then the lists and chunks that those leave unused, in two
 * short transactions at most. Returns 1 if there is more to do, 0 if not. */
MUST_CHECK int reap_some(struct store *store, struct reaper *reaper, struct error *err);

/* Ends a commit's transaction: deletes a few unused lists, which are mostly those that the commit
 * has replaced, and writes `ref_deltas`. Release `claimed` once the transaction has ended. */
MUST_CHECK int reap_replaced(struct store *store, struct ref_deltas *ref_deltas,
                             struct buffer *claimed, struct error *err);
