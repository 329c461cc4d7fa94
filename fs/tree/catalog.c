#include "fs/tree/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "fs/base/buffer.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/map.h"

struct item {
	struct map_link link;
	struct catalog_entry entry;
};

struct catalog {
	pthread_mutex_t lock;
	uint64_t seed;
	struct map by_name;
	struct buffer by_volume; /* of struct item *, in order */
	int64_t changed_at;
};

static struct item *item_at(const struct catalog *catalog, size_t at)
{
	return at < catalog->by_name.count ? BUFFER_ITEMS(&catalog->by_volume, struct item *)[at]
	                                   : NULL;
}

/* The first item with this volume or a later one. */
static size_t search(const struct catalog *catalog, int64_t volume)
{
	return FIRST_NOT(at, catalog->by_name.count, item_at(catalog, at)->entry.volume < volume);
}

static struct item *with_volume(const struct catalog *catalog, int64_t volume)
{
	struct item *item = item_at(catalog, search(catalog, volume));
	return item && item->entry.volume == volume ? item : NULL;
}

static uint64_t name_hash(const struct catalog *catalog, const char *name)
{
	return XXH3_64bits_withSeed(name, strlen(name), catalog->seed);
}

static struct item *with_name(const struct catalog *catalog, const char *name)
{
	struct map_link *link = map_find(&catalog->by_name, name_hash(catalog, name));
	while (link && strcmp(CONTAINER_OF(link, struct item, link)->entry.name, name) != 0)
		link = map_find_next(link);
	return link ? CONTAINER_OF(link, struct item, link) : NULL;
}

static bool copy_out(const struct item *item, struct catalog_entry *out_entry)
{
	if (item)
		*out_entry = item->entry;
	return item != NULL;
}

struct catalog *catalog_new(void)
{
	struct catalog *catalog = calloc(1, sizeof(*catalog));
	if (catalog) {
		arc4random_buf(&catalog->seed, sizeof(catalog->seed));
		catalog->changed_at = clock_wall();
	}
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	for (size_t at = 0; at < catalog->by_name.count; at++)
		free(item_at(catalog, at));
	map_free(&catalog->by_name);
	buffer_free(&catalog->by_volume);
	free(catalog);
}

int catalog_add(struct catalog *catalog, const struct catalog_entry *entry)
{
	HOLD(&catalog->lock);
	if (with_name(catalog, entry->name))
		return -EEXIST;
	struct item *item = malloc(sizeof(*item));
	if (!item || !buffer_splice(&catalog->by_volume,
	                            search(catalog, entry->volume) * sizeof(struct item *), 0,
	                            &item, sizeof(struct item *))) {
		free(item);
		return -ENOMEM;
	}
	item->entry = *entry;
	map_add(&catalog->by_name, &item->link, name_hash(catalog, entry->name));
	catalog->changed_at = clock_wall();
	return 0;
}

void catalog_finish(struct catalog *catalog, int64_t volume, int64_t finished_at)
{
	HOLD(&catalog->lock);
	struct item *item = with_volume(catalog, volume);
	if (item)
		item->entry.finished_at = finished_at;
}

void catalog_rename(struct catalog *catalog, int64_t volume, const char *free_name)
{
	HOLD(&catalog->lock);
	struct item *item = with_volume(catalog, volume);
	if (!item)
		return;
	map_remove(&catalog->by_name, &item->link);
	(void)snprintf(item->entry.name, sizeof(item->entry.name), "%s", free_name);
	map_add(&catalog->by_name, &item->link, name_hash(catalog, item->entry.name));
	catalog->changed_at = clock_wall();
}

void catalog_remove(struct catalog *catalog, int64_t volume)
{
	HOLD(&catalog->lock);
	struct item *item = with_volume(catalog, volume);
	if (!item)
		return;
	buffer_splice(&catalog->by_volume, search(catalog, volume) * sizeof(struct item *),
	              sizeof(struct item *), NULL, 0);
	map_remove(&catalog->by_name, &item->link);
	free(item);
	catalog->changed_at = clock_wall();
}

bool catalog_find(struct catalog *catalog, const char *name, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(with_name(catalog, name), out_entry);
}

bool catalog_get(struct catalog *catalog, int64_t volume, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(with_volume(catalog, volume), out_entry);
}

bool catalog_next(struct catalog *catalog, int64_t after_volume, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(item_at(catalog, search(catalog, after_volume + 1)), out_entry);
}

bool catalog_latest(struct catalog *catalog, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(item_at(catalog, catalog->by_name.count - 1), out_entry);
}

size_t catalog_count(struct catalog *catalog)
{
	HOLD(&catalog->lock);
	return catalog->by_name.count;
}

int64_t catalog_changed_at(struct catalog *catalog)
{
	HOLD(&catalog->lock);
	return catalog->changed_at;
}
