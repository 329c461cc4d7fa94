/* map.h - a hash table whose links live inside its items.
 *
 * The map knows only hashes: the caller compares keys, owns the items and does the locking.
 * A zeroed map is empty. Adding never fails; without memory to grow, chains just get longer.
 * An integer key is its own hash. Hash a key that a job chooses with a secret seed.
 */
#pragma once

#include "fs/base/macros.h"

struct map_link {
	struct map_link *next;
	uint64_t hash;
};

struct map {
	struct map_link **buckets; /* NULL while `only` serves as the one bucket */
	struct map_link *only;
	unsigned bits;
	size_t count;
};

void map_add(struct map *map, struct map_link *link, uint64_t hash);
void map_remove(struct map *map, struct map_link *link);

/* Return the first item with this hash, and the next item with the same hash, or NULL. */
struct map_link *map_find(const struct map *map, uint64_t hash);
struct map_link *map_find_next(const struct map_link *link);

/* Walks all items: pass NULL for the first. Fetch the next before removing the current one. */
struct map_link *map_walk(const struct map *map, const struct map_link *after);

/* Empties the map, without touching its items. */
void map_free(struct map *map);

/* Empties the map after passing each item to `end`, which may free it. */
void map_drain(struct map *map, void (*end)(struct map_link *link));

/* An `end` function for items from malloc() whose first member is their link. */
void map_free_link(struct map_link *link);
