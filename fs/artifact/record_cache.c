#include "fs/artifact/record_cache.h"

#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/list.h"
#include "fs/base/map.h"

/* About the size of a row and its index, without its strings. */
enum {
	ROW_BYTES = 200
};

#define UNSUBMITTED UINT64_MAX

struct record_cache_entry {
	struct map_link by_path, by_ino;
	struct list link;
	uint64_t ticket;
	struct cached_record cached;
	char path[];
};

struct record_cache {
	struct store *store;
	struct volume_row volume;
	uint64_t seed;
	struct map by_path, by_ino;
	struct list entries; /* In the order of their tickets. */
	struct change_counts counts;
	uint64_t replaced;
};

struct record_cache *record_cache_new(struct store *store)
{
	struct record_cache *cache = calloc(1, sizeof(*cache));
	if (!cache)
		return NULL;
	cache->store = store;
	arc4random_buf(&cache->seed, sizeof(cache->seed));
	list_init(&cache->entries);
	return cache;
}

static void remove_entry(struct record_cache *cache, struct record_cache_entry *entry)
{
	map_remove(&cache->by_path, &entry->by_path);
	if (entry->cached.record.exists)
		map_remove(&cache->by_ino, &entry->by_ino);
	list_remove(&entry->link);
	stored_record_free(&entry->cached.record);
	free(entry);
}

void record_cache_free(struct record_cache *cache)
{
	if (!cache)
		return;
	LIST_EACH (link, &cache->entries)
		remove_entry(cache, CONTAINER_OF(link, struct record_cache_entry, link));
	map_free(&cache->by_path);
	map_free(&cache->by_ino);
	free(cache);
}

static void forget_committed(struct record_cache *cache)
{
	uint64_t committed = 0;
	LIST_EACH (link, &cache->entries) {
		struct record_cache_entry *entry =
			CONTAINER_OF(link, struct record_cache_entry, link);
		if (entry->ticket != committed && !store_has_committed(cache->store, entry->ticket))
			break;
		committed = entry->ticket;
		remove_entry(cache, entry);
	}
}

void record_cache_set_volume(struct record_cache *cache, const struct volume_row *volume)
{
	if (volume->epoch != cache->volume.epoch)
		cache->counts = (struct change_counts){ 0 };
	cache->volume = *volume;
	forget_committed(cache);
}

static uint64_t hash_path(const struct record_cache *cache, const char *path)
{
	return XXH3_64bits_withSeed(path, strlen(path), cache->seed);
}

static struct record_cache_entry *find_entry(const struct record_cache *cache, const char *path)
{
	for (struct map_link *link = map_find(&cache->by_path, hash_path(cache, path)); link;
	     link = map_find_next(link))
		if (strcmp(CONTAINER_OF(link, struct record_cache_entry, by_path)->path, path) == 0)
			return CONTAINER_OF(link, struct record_cache_entry, by_path);
	return NULL;
}

/* A digest that is equal for two files that `jobfs diff` would call the same. 0 for no file. */
static uint64_t diff_digest(const struct stored_record *record)
{
	const struct record_row *row = &record->row;
	if (!record->exists)
		return 0;
	return XXH3_64bits_withSeed(row->sha256, row->hashed ? sizeof(row->sha256) : 0,
	                            row->size << 16 ^ row->mode) |
	       1;
}

static int find_base(struct record_cache *cache, const char *path, uint64_t *out_base,
                     struct error *err)
{
	AUTO_RECORD struct stored_record base = { 0 };
	int rc = record_row_get(cache->store, cache->volume.id, path, cache->volume.epoch - 1,
	                        &base, err);
	*out_base = diff_digest(&base);
	return rc;
}

int record_cache_get(struct record_cache *cache, const char *path, struct cached_record *out_cached,
                     struct error *err)
{
	const struct record_cache_entry *entry = find_entry(cache, path);
	struct stored_record *record = &out_cached->record;
	int rc = 0;
	if (!entry)
		rc = record_row_get(cache->store, cache->volume.id, path, INT64_MAX, record, err);
	else if (!stored_record_set(record, entry->cached.record.epoch,
	                            entry->cached.record.exists ? &entry->cached.record.row : NULL))
		rc = error_oom(err);
	if (rc == 0 && !entry && record->epoch == cache->volume.epoch)
		return find_base(cache, path, &out_cached->base, err);
	bool has_base = entry && record->epoch == cache->volume.epoch;
	out_cached->base = has_base ? entry->cached.base : diff_digest(record);
	return rc;
}

static void count_change(struct change_counts *counts, uint64_t base, uint64_t now, int step)
{
	if (base == now)
		return;
	if (!base)
		counts->added += (uint64_t)step;
	else if (!now)
		counts->removed += (uint64_t)step;
	else
		counts->changed += (uint64_t)step;
}

static void add_entry(struct record_cache *cache, struct record_cache_entry *entry)
{
	struct record_cache_entry *older = find_entry(cache, entry->path);
	if (older)
		remove_entry(cache, older);
	map_add(&cache->by_path, &entry->by_path, hash_path(cache, entry->path));
	if (entry->cached.record.exists)
		map_add(&cache->by_ino, &entry->by_ino, entry->cached.record.row.ino);
	list_init(&entry->link);
	list_push(&cache->entries, &entry->link);
}

int record_cache_put(struct record_cache *cache, const char *path, const struct cached_record *old,
                     const struct record_row *row, struct batch *batch, struct error *err)
{
	bool exists = old->record.exists;
	if (row ? exists && record_rows_equal(row, &old->record.row) : !exists)
		return 0;
	AUTO_FREE struct record_cache_entry *entry = calloc(1, sizeof(*entry) + strlen(path) + 1);
	if (!entry || !stored_record_set(&entry->cached.record, cache->volume.epoch, row))
		return error_oom(err);
	memcpy(entry->path, path, strlen(path) + 1);
	entry->ticket = UNSUBMITTED;
	entry->cached.base = old->base;

	count_change(&cache->counts, old->base, diff_digest(&old->record), -1);
	count_change(&cache->counts, old->base, diff_digest(&entry->cached.record), 1);
	if (old->record.exists && old->record.epoch < cache->volume.epoch)
		cache->replaced += ROW_BYTES + 2 * strlen(path) + old->record.strings.size;
	if (row)
		record_row_put(batch, &cache->volume, row);
	else
		record_row_drop(batch, &cache->volume, path, old->base != 0);
	add_entry(cache, TAKE(entry));
	return 0;
}

void record_cache_submitted(struct record_cache *cache, uint64_t ticket)
{
	for (struct list *link = cache->entries.prev; link != &cache->entries; link = link->prev) {
		struct record_cache_entry *entry =
			CONTAINER_OF(link, struct record_cache_entry, link);
		if (entry->ticket != UNSUBMITTED)
			break;
		entry->ticket = ticket;
	}
	forget_committed(cache);
}

int record_cache_paths(struct record_cache *cache, uint64_t ino, struct buffer *out_paths,
                       struct error *err)
{
	if (ino == 0) {
		LIST_EACH (link, &cache->entries)
			buffer_add_string(
				out_paths,
				CONTAINER_OF(link, struct record_cache_entry, link)->path);
	}
	for (struct map_link *link = map_find(&cache->by_ino, ino); link;
	     link = map_find_next(link))
		buffer_add_string(out_paths,
		                  CONTAINER_OF(link, struct record_cache_entry, by_ino)->path);
	return record_paths(cache->store, cache->volume.id, ino, out_paths, err);
}

struct change_counts record_cache_counts(const struct record_cache *cache)
{
	return cache->counts;
}

uint64_t record_cache_take_replaced(struct record_cache *cache)
{
	uint64_t replaced = cache->replaced;
	cache->replaced = 0;
	return replaced;
}
