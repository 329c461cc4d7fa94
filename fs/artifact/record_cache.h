/* record_cache.h - a job's records as they will be once all that was written of them is committed.
 * It holds only those that aren't yet, so the publisher never waits for a commit, and its memory
 * doesn't grow with the job.
 *
 * Ownership: record_cache_new() hands you the ledger, or NULL for no memory, and
 * record_cache_free() ends it; NULL is fine. It borrows the store. Locking:   one thread at a time.
 */
#pragma once

#include "fs/artifact/publisher.h"
#include "fs/store/tables/record_rows.h"

struct record_cache;

struct record_cache *record_cache_new(struct store *store);
void record_cache_free(struct record_cache *record_cache);

/* Says which volume and epoch the next calls are about. */
void record_cache_set_volume(struct record_cache *record_cache, const struct volume_row *volume);

/* Start it zeroed, and end its `record`. */
struct cached_record {
	struct stored_record record;
	uint64_t base; /* what was there at the last checkpoint, as a digest; 0 for nothing */
};

MUST_CHECK int record_cache_get(struct record_cache *record_cache, const char *path,
                                struct cached_record *out_cached, struct error *err);

/* Puts `row` in the place of `old`, unless it is the same. NULL drops it. */
MUST_CHECK int record_cache_put(struct record_cache *record_cache, const char *path,
                                const struct cached_record *old, const struct record_row *row,
                                struct batch *batch, struct error *err);

/* Says that all puts so far were submitted. */
void record_cache_submitted(struct record_cache *record_cache, uint64_t ticket);

/* As record_paths(). It may name a path twice, or one that has no record any more. */
MUST_CHECK int record_cache_paths(struct record_cache *record_cache, uint64_t ino,
                                  struct buffer *out_paths, struct error *err);

/* Of this epoch. */
struct change_counts record_cache_counts(const struct record_cache *record_cache);

/* About what the rows of earlier epochs take that were replaced since the last call. */
uint64_t record_cache_take_replaced(struct record_cache *record_cache);
