/* record_cache.h - a job's records as they will be once all that was submitted is committed.
 *
 * The cache holds only the uncommitted records. So the publisher never waits for a commit, and its
 * memory doesn't grow with the job.
 *
 * Ownership: record_cache_new() hands you the cache, or NULL for no memory, and record_cache_free()
 *            ends it; NULL is fine. It borrows the store.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/artifact/publisher.h"
#include "fs/store/tables/record_rows.h"

struct record_cache;

struct record_cache *record_cache_new(struct store *store);
void record_cache_free(struct record_cache *cache);

/* Sets the volume and the epoch that the next calls are about. */
void record_cache_set_volume(struct record_cache *cache, const struct volume_row *volume);

/* Start it zeroed, and call stored_record_free() on its `record`. */
struct cached_record {
	struct stored_record record;
	uint64_t base; /* A digest of the path's file at the last checkpoint; 0 for none. */
};

MUST_CHECK int record_cache_get(struct record_cache *cache, const char *path,
                                struct cached_record *out_cached, struct error *err);

/* Replaces `old` by `row`, unless they are equal. A NULL `row` drops the record. */
MUST_CHECK int record_cache_put(struct record_cache *cache, const char *path,
                                const struct cached_record *old, const struct record_row *row,
                                struct batch *batch, struct error *err);

/* Call this once the rows of all puts so far have been submitted. */
void record_cache_submitted(struct record_cache *cache, uint64_t ticket);

/* As record_paths(). It may give a path twice, or one that has lost its record. */
MUST_CHECK int record_cache_paths(struct record_cache *cache, uint64_t ino,
                                  struct buffer *out_paths, struct error *err);

/* Counts the changes in this epoch. */
struct change_counts record_cache_counts(const struct record_cache *cache);

/* About the size of the rows of earlier epochs that were replaced since the last call. */
uint64_t record_cache_take_replaced(struct record_cache *cache);
