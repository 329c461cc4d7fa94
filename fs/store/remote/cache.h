/* cache.h - cache.db: chunks that were fetched, of which the oldest go first.
 *
 * Nothing depends on it, so it is never synced, and on any error it is thrown away. What it gives
 * is unchecked.
 *
 * Ownership: cache_new() hands you the cache, or NULL for no memory; cache_free() takes NULL.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/store/remote/rows.h"

struct cache;

struct cache *cache_new(struct store *store, const char *store_path);
void cache_free(struct cache *cache);

/* Gives the place's chunk its `data` and `codec`, if the cache has it. */
bool cache_get(struct cache *cache, struct place_row *place);

/* Adds those of the places that have `data`, and keeps within `limit` or gets a step closer to
 * that. Returns whether another call would get closer still. */
bool cache_put(struct cache *cache, const struct place_row *places, size_t count, uint64_t limit);

uint64_t cache_bytes(const struct cache *cache);
