#include "fs/tree/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "fs/base/buffer.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/map.h"

struct catalog_item {
	struct map_link link, token_link;
	struct catalog_entry entry;
};

/* The items of one tenant, or all of them. */
struct tenant_index {
	struct map_link link;
	struct buffer items; /* struct catalog_item *, sorted by volume. */
	struct catalog_item *latest;
};

struct catalog {
	MUTEX(RANK_CATALOG) lock;
	uint64_t seed;
	struct map by_name, by_token;
	struct tenant_index all;
	struct map by_tenant; /* struct tenant_index */
	int64_t changed_at;
};

static size_t index_count(const struct tenant_index *index)
{
	return BUFFER_COUNT(&index->items, struct catalog_item *);
}

static struct catalog_item *item_at(const struct tenant_index *index, size_t at)
{
	if (at >= index_count(index))
		return NULL;
	return BUFFER_ITEMS(&index->items, struct catalog_item *)[at];
}

/* The position of the first item with this volume or a later one. */
static size_t lower_bound(const struct tenant_index *index, int64_t volume)
{
	return LOWER_BOUND(at, index_count(index), item_at(index, at)->entry.volume < volume);
}

static void consider_latest(struct tenant_index *index, struct catalog_item *item)
{
	assert(index);
	const struct catalog_entry *entry = &item->entry;
	if (!entry->is_trial && (!index->latest || !entry->is_foreign ||
	                         entry->created_at > index->latest->entry.created_at))
		index->latest = item;
}

static bool index_add(struct tenant_index *index, struct catalog_item *item)
{
	if (!buffer_splice(&index->items,
	                   lower_bound(index, item->entry.volume) * sizeof(struct catalog_item *),
	                   0, &item, sizeof(struct catalog_item *)))
		return false;
	consider_latest(index, item);
	return true;
}

static void index_remove(struct tenant_index *index, const struct catalog_item *item)
{
	buffer_splice(&index->items,
	              lower_bound(index, item->entry.volume) * sizeof(struct catalog_item *),
	              sizeof(struct catalog_item *), NULL, 0);
	if (index->latest != item)
		return;
	size_t from = index_count(index);
	while (from > 0 &&
	       (item_at(index, --from)->entry.is_foreign || item_at(index, from)->entry.is_trial))
		;
	for (index->latest = NULL; from < index_count(index); from++)
		consider_latest(index, item_at(index, from));
}

static void index_free(struct map_link *link)
{
	struct tenant_index *index = CONTAINER_OF(link, struct tenant_index, link);
	buffer_free(&index->items);
	free(index);
}

/* NULL for a tenant that never had an item. */
static struct tenant_index *index_of(struct catalog *catalog, int64_t tenant)
{
	if (tenant == ANY_TENANT)
		return &catalog->all;
	struct map_link *link = map_find(&catalog->by_tenant, (uint64_t)tenant);
	return link ? CONTAINER_OF(link, struct tenant_index, link) : NULL;
}

static bool add_to_indexes(struct catalog *catalog, struct catalog_item *item)
{
	struct tenant_index *index = index_of(catalog, item->entry.tenant);
	if (!index) {
		index = calloc(1, sizeof(*index));
		if (!index)
			return false;
		map_add(&catalog->by_tenant, &index->link, (uint64_t)item->entry.tenant);
	}
	return buffer_reserve(&catalog->all.items, sizeof(struct catalog_item *)) &&
	       index_add(index, item) && index_add(&catalog->all, item);
}

static struct catalog_item *find_by_volume(const struct catalog *catalog, int64_t volume)
{
	struct catalog_item *item = item_at(&catalog->all, lower_bound(&catalog->all, volume));
	return item && item->entry.volume == volume ? item : NULL;
}

static uint64_t name_hash(const struct catalog *catalog, const char *name)
{
	return XXH3_64bits_withSeed(name, strlen(name), catalog->seed);
}

static struct catalog_item *find_by_name(const struct catalog *catalog, const char *name)
{
	struct map_link *link = map_find(&catalog->by_name, name_hash(catalog, name));
	while (link && strcmp(CONTAINER_OF(link, struct catalog_item, link)->entry.name, name) != 0)
		link = map_find_next(link);
	return link ? CONTAINER_OF(link, struct catalog_item, link) : NULL;
}

static struct catalog_item *find_by_token(const struct catalog *catalog, const char *token)
{
	struct map_link *link = map_find(&catalog->by_token, name_hash(catalog, token));
	while (link &&
	       strcmp(CONTAINER_OF(link, struct catalog_item, token_link)->entry.token, token) != 0)
		link = map_find_next(link);
	return link ? CONTAINER_OF(link, struct catalog_item, token_link) : NULL;
}

static void ignore_link(struct map_link *link)
{
}

static bool copy_out(const struct catalog_item *item, struct catalog_entry *out_entry)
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
	map_drain(&catalog->by_token, ignore_link);
	map_drain(&catalog->by_name, map_free_link);
	map_drain(&catalog->by_tenant, index_free);
	buffer_free(&catalog->all.items);
	free(catalog);
}

int catalog_add(struct catalog *catalog, const struct catalog_entry *entry)
{
	HOLD(&catalog->lock);
	if (find_by_name(catalog, entry->name))
		return -EEXIST;
	struct catalog_item *item = malloc(sizeof(*item));
	if (item)
		item->entry = *entry;
	if (!item || !add_to_indexes(catalog, item)) {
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
	struct catalog_item *item = find_by_volume(catalog, volume);
	if (!item)
		return;
	item->entry.finished_at = finished_at;
	item->entry.status = status;
	item->entry.bytes = bytes;
}

void catalog_rename(struct catalog *catalog, int64_t volume, const char *free_name)
{
	HOLD(&catalog->lock);
	struct catalog_item *item = find_by_volume(catalog, volume);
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
	struct catalog_item *item = find_by_volume(catalog, volume);
	if (!item)
		return;
	index_remove(&catalog->all, item);
	index_remove(index_of(catalog, item->entry.tenant), item);
	map_remove(&catalog->by_name, &item->link);
	if (*item->entry.token)
		map_remove(&catalog->by_token, &item->token_link);
	free(item);
	catalog->changed_at = clock_wall();
}

bool catalog_find(struct catalog *catalog, const char *name, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(find_by_name(catalog, name), out_entry);
}

bool catalog_find_token(struct catalog *catalog, const char *token, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(find_by_token(catalog, token), out_entry);
}

bool catalog_get(struct catalog *catalog, int64_t volume, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	return copy_out(find_by_volume(catalog, volume), out_entry);
}

bool catalog_after(struct catalog *catalog, int64_t tenant, int64_t volume,
                   struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	const struct tenant_index *index = index_of(catalog, tenant);
	return index && copy_out(item_at(index, lower_bound(index, volume + 1)), out_entry);
}

bool catalog_before(struct catalog *catalog, int64_t tenant, int64_t volume,
                    struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	const struct tenant_index *index = index_of(catalog, tenant);
	return index && copy_out(item_at(index, lower_bound(index, volume) - 1), out_entry);
}

bool catalog_next(struct catalog *catalog, int64_t after_volume, struct catalog_entry *out_entry)
{
	return catalog_after(catalog, ANY_TENANT, after_volume, out_entry);
}

bool catalog_latest(struct catalog *catalog, int64_t tenant, struct catalog_entry *out_entry)
{
	HOLD(&catalog->lock);
	const struct tenant_index *index = index_of(catalog, tenant);
	return index && copy_out(index->latest, out_entry);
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
