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
	struct map_link link, token_link;
	struct catalog_entry entry;
};

/* The items of one tenant, or all of them. */
struct shelf {
	struct map_link link;
	struct buffer items; /* of struct item *, by volume */
	struct item *latest;
};

struct catalog {
	MUTEX(RANK_CATALOG) lock;
	uint64_t seed;
	struct map by_name, by_token;
	struct shelf all;
	struct map shelves; /* by tenant */
	int64_t changed_at;
};

static size_t shelf_count(const struct shelf *shelf)
{
	return BUFFER_COUNT(&shelf->items, struct item *);
}

static struct item *item_at(const struct shelf *shelf, size_t at)
{
	return at < shelf_count(shelf) ? BUFFER_ITEMS(&shelf->items, struct item *)[at] : NULL;
}

/* The first item with this volume or a later one. */
static size_t search(const struct shelf *shelf, int64_t volume)
{
	return LOWER_BOUND(at, shelf_count(shelf), item_at(shelf, at)->entry.volume < volume);
}

static void consider_latest(struct shelf *shelf, struct item *item)
{
	const struct catalog_entry *entry = &item->entry;
	if (!entry->is_trial && (!shelf->latest || !entry->is_foreign ||
	                         entry->created_at > shelf->latest->entry.created_at))
		shelf->latest = item;
}

static bool shelf_add(struct shelf *shelf, struct item *item)
{
	if (!buffer_splice(&shelf->items, search(shelf, item->entry.volume) * sizeof(struct item *),
	                   0, &item, sizeof(struct item *)))
		return false;
	consider_latest(shelf, item);
	return true;
}

static void shelf_remove(struct shelf *shelf, const struct item *item)
{
	buffer_splice(&shelf->items, search(shelf, item->entry.volume) * sizeof(struct item *),
	              sizeof(struct item *), NULL, 0);
	if (shelf->latest != item)
		return;
	size_t from = shelf_count(shelf);
	while (from > 0 &&
	       (item_at(shelf, --from)->entry.is_foreign || item_at(shelf, from)->entry.is_trial))
		;
	for (shelf->latest = NULL; from < shelf_count(shelf); from++)
		consider_latest(shelf, item_at(shelf, from));
}

static void shelf_free(struct map_link *link)
{
	struct shelf *shelf = CONTAINER_OF(link, struct shelf, link);
	buffer_free(&shelf->items);
	free(shelf);
}

/* NULL for a tenant that never had an item. */
static struct shelf *shelf_of(struct catalog *catalog, int64_t tenant)
{
	if (tenant == ANY_TENANT)
		return &catalog->all;
	struct map_link *link = map_find(&catalog->shelves, (uint64_t)tenant);
	return link ? CONTAINER_OF(link, struct shelf, link) : NULL;
}

static bool shelve(struct catalog *catalog, struct item *item)
{
	struct shelf *shelf = shelf_of(catalog, item->entry.tenant);
	if (!shelf) {
		shelf = calloc(1, sizeof(*shelf));
		if (!shelf)
			return false;
		map_add(&catalog->shelves, &shelf->link, (uint64_t)item->entry.tenant);
	}
	return buffer_reserve(&catalog->all.items, sizeof(struct item *)) &&
	       shelf_add(shelf, item) && shelf_add(&catalog->all, item);
}

static struct item *with_volume(const struct catalog *catalog, int64_t volume)
{
	struct item *item = item_at(&catalog->all, search(&catalog->all, volume));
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

static struct item *with_token(const struct catalog *catalog, const char *token)
{
	struct map_link *link = map_find(&catalog->by_token, name_hash(catalog, token));
	while (link && strcmp(CONTAINER_OF(link, struct item, token_link)->entry.token, token) != 0)
		link = map_find_next(link);
	return link ? CONTAINER_OF(link, struct item, token_link) : NULL;
}

static void leave_link(struct map_link *link)
{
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
	map_drain(&catalog->by_token, leave_link);
	map_drain(&catalog->by_name, map_free_link);
	map_drain(&catalog->shelves, shelf_free);
	buffer_free(&catalog->all.items);
	free(catalog);
}

int catalog_add(struct catalog *catalog, const struct catalog_entry *entry)
{
	HOLD(&catalog->lock);
	if (with_name(catalog, entry->name))
		return -EEXIST;
	struct item *item = malloc(sizeof(*item));
	if (item)
		item->entry = *entry;
	if (!item || !shelve(catalog, item)) {
		free(item);
		return -ENOMEM;
	}
	map_add(&catalog->by_name, &item->link, name_hash(catalog, entry->name));
	if (*entry->token)
		map_add(&catalog->by_token, &item->token_link, name_hash(catalog, entry->token));
	catalog->changed_at = clock_wall();
	return 0;
}

void catalog_finish(struct catalog *catalog, int64_t volume, int64_t finished_at, unsigned status,
                    uint64_t bytes)
{
	HOLD(&catalog->lock);
	struct item *item = with_volume(catalog, volume);
	if (!item)
		return;
	item->entry.finished_at = finished_at;
	item->entry.status = status;
	item->entry.bytes = bytes;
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
	shelf_remove(&catalog->all, item);
	shelf_remove(shelf_of(catalog, item->entry.tenant), item);
	map_remove(&catalog->by_name, &item->link);
	if (*item->entry.token)
		map_remove(&catalog->by_token, &item->token_link);
	free(item);
	catalog->changed_at = clock_wall();
}

bool catalog_find(struct catalog *catalog, const char *name, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(with_name(catalog, name), out_entry);
}

bool catalog_find_token(struct catalog *catalog, const char *token, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(with_token(catalog, token), out_entry);
}

bool catalog_get(struct catalog *catalog, int64_t volume, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(with_volume(catalog, volume), out_entry);
}

bool catalog_after(struct catalog *catalog, int64_t tenant, int64_t volume,
                   struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	const struct shelf *shelf = shelf_of(catalog, tenant);
	return shelf && copy_out(item_at(shelf, search(shelf, volume + 1)), out_entry);
}

bool catalog_before(struct catalog *catalog, int64_t tenant, int64_t volume,
                    struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	const struct shelf *shelf = shelf_of(catalog, tenant);
	return shelf && copy_out(item_at(shelf, search(shelf, volume) - 1), out_entry);
}

bool catalog_next(struct catalog *catalog, int64_t after_volume, struct catalog_entry *out_entry)
{
	return catalog_after(catalog, ANY_TENANT, after_volume, out_entry);
}

bool catalog_latest(struct catalog *catalog, int64_t tenant, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	const struct shelf *shelf = shelf_of(catalog, tenant);
	return shelf && copy_out(shelf->latest, out_entry);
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
