#include "fs/base/map.h"

#include <stdlib.h>

/* 2^64 / phi: multiplying by it spreads consecutive integers over the top bits. */
#define GOLDEN 0x9e3779b97f4a7c15ULL

static size_t bucket_count(const struct map *map)
{
	return (size_t)1 << map->bits;
}

static size_t index_of(const struct map *map, uint64_t hash)
{
	return map->bits ? (hash * GOLDEN) >> (64 - map->bits) : 0;
}

static struct map_link *chain_at(const struct map *map, size_t index)
{
	return map->buckets ? map->buckets[index] : map->only;
}

static struct map_link **slot_of(struct map *map, uint64_t hash)
{
	return map->buckets ? &map->buckets[index_of(map, hash)] : &map->only;
}

static void link_in(struct map *map, struct map_link *link)
{
	struct map_link **slot = slot_of(map, link->hash);
	link->next = *slot;
	*slot = link;
}

static void grow(struct map *map)
{
	struct map grown = { .bits = MAX(map->bits + 1, 3), .count = map->count };
	grown.buckets = calloc(bucket_count(&grown), sizeof(struct map_link *));
	if (!grown.buckets)
		return;
	for (struct map_link *link = map_walk(map, NULL), *next; link; link = next) {
		next = map_walk(map, link);
		link_in(&grown, link);
	}
	free(map->buckets);
	*map = grown;
}

void map_add(struct map *map, struct map_link *link, uint64_t hash)
{
	if (map->count > bucket_count(map))
		grow(map);
	link->hash = hash;
	link_in(map, link);
	map->count++;
}

void map_remove(struct map *map, struct map_link *link)
{
	struct map_link **slot = slot_of(map, link->hash);
	while (*slot != link)
		slot = &(*slot)->next;
	*slot = link->next;
	map->count--;
}

static struct map_link *first_with(struct map_link *link, uint64_t hash)
{
	while (link && link->hash != hash)
		link = link->next;
	return link;
}

struct map_link *map_find(const struct map *map, uint64_t hash)
{
	return first_with(chain_at(map, index_of(map, hash)), hash);
}

struct map_link *map_find_next(const struct map_link *link)
{
	return first_with(link->next, link->hash);
}

struct map_link *map_walk(const struct map *map, const struct map_link *after)
{
	if (after && after->next)
		return after->next;
	for (size_t i = after ? index_of(map, after->hash) + 1 : 0; i < bucket_count(map); i++)
		if (chain_at(map, i))
			return chain_at(map, i);
	return NULL;
}

void map_free(struct map *map)
{
	free(map->buckets);
	*map = (struct map){ 0 };
}

void map_drain(struct map *map, void (*end)(struct map_link *link))
{
	for (struct map_link *link = map_walk(map, NULL), *next; link; link = next) {
		next = map_walk(map, link);
		end(link);
	}
	map_free(map);
}

void map_free_link(struct map_link *link)
{
	free(link);
}
