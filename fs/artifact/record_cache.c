#include "fs/artifact/record_cache.h"

#include <string.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/list.h"
#include "fs/base/map.h"

/* About what a row and its index take, without its strings. */
enum {
	ROW_BYTES = 200
};

#define UNSUBMITTED UINT64_MAX

struct line {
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
	struct list lines; /* by ticket */
	struct change_counts counts;
	uint64_t replaced;
};

struct record_cache *record_cache_new(struct store *store)
{
	struct record_cache *record_cache = calloc(1, sizeof(*record_cache));
	if (!record_cache)
		return NULL;
	record_cache->store = store;
	arc4random_buf(&record_cache->seed, sizeof(record_cache->seed));
	list_init(&record_cache->lines);
	return record_cache;
}

static void remove_line(struct record_cache *record_cache, struct line *line)
{
	map_remove(&record_cache->by_path, &line->by_path);
	if (line->cached.record.exists)
		map_remove(&record_cache->by_ino, &line->by_ino);
	list_remove(&line->link);
	stored_record_free(&line->cached.record);
	free(line);
}

void record_cache_free(struct record_cache *record_cache)
{
	if (!record_cache)
		return;
	LIST_EACH (link, &record_cache->lines)
		remove_line(record_cache, CONTAINER_OF(link, struct line, link));
	map_free(&record_cache->by_path);
	map_free(&record_cache->by_ino);
	free(record_cache);
}

static void forget_committed(struct record_cache *record_cache)
{
	uint64_t committed = 0;
	LIST_EACH (link, &record_cache->lines) {
		struct line *line = CONTAINER_OF(link, struct line, link);
		if (line->ticket != committed &&
		    !store_has_committed(record_cache->store, line->ticket))
			break;
		committed = line->ticket;
		remove_line(record_cache, line);
	}
}

void record_cache_set_volume(struct record_cache *record_cache, const struct volume_row *volume)
{
	if (volume->epoch != record_cache->volume.epoch)
		record_cache->counts = (struct change_counts){ 0 };
	record_cache->volume = *volume;
	forget_committed(record_cache);
}

static uint64_t hash_path(const struct record_cache *record_cache, const char *path)
{
	return XXH3_64bits_withSeed(path, strlen(path), record_cache->seed);
}

static struct line *find_line(const struct record_cache *record_cache, const char *path)
{
	for (struct map_link *link =
	             map_find(&record_cache->by_path, hash_path(record_cache, path));
	     link; link = map_find_next(link))
		if (strcmp(CONTAINER_OF(link, struct line, by_path)->path, path) == 0)
			return CONTAINER_OF(link, struct line, by_path);
	return NULL;
}

/* The same for two files that `jobfs diff` would call the same. */
static uint64_t likeness(const struct stored_record *record)
{
	const struct record_row *row = &record->row;
	if (!record->exists)
		return 0;
	return XXH3_64bits_withSeed(row->sha256, row->hashed ? sizeof(row->sha256) : 0,
	                            row->size << 16 ^ row->mode) |
	       1;
}

static int find_base(struct record_cache *record_cache, const char *path, uint64_t *out_base,
                     struct error *err)
{
	AUTO_RECORD struct stored_record base = { 0 };
	int rc = record_row_get(record_cache->store, record_cache->volume.id, path,
	                        record_cache->volume.epoch - 1, &base, err);
	*out_base = likeness(&base);
	return rc;
}

int record_cache_get(struct record_cache *record_cache, const char *path,
                     struct cached_record *out_cached, struct error *err)
{
	const struct line *line = find_line(record_cache, path);
	struct stored_record *record = &out_cached->record;
	int rc = 0;
	if (!line)
		rc = record_row_get(record_cache->store, record_cache->volume.id, path, INT64_MAX,
		                    record, err);
	else if (!stored_record_set(record, line->cached.record.epoch,
	                            line->cached.record.exists ? &line->cached.record.row : NULL))
		rc = error_oom(err);
	if (rc == 0 && !line && record->epoch == record_cache->volume.epoch)
		return find_base(record_cache, path, &out_cached->base, err);
	out_cached->base = line && record->epoch == record_cache->volume.epoch ? line->cached.base
	                                                                       : likeness(record);
	return rc;
}

static void count(struct change_counts *counts, uint64_t base, uint64_t now, int step)
{
	if (base != now)
		*(!base  ? &counts->added
		  : !now ? &counts->removed
		         : &counts->changed) += (uint64_t)step;
}

static void add_line(struct record_cache *record_cache, struct line *line)
{
	struct line *older = find_line(record_cache, line->path);
	if (older)
		remove_line(record_cache, older);
	map_add(&record_cache->by_path, &line->by_path, hash_path(record_cache, line->path));
	if (line->cached.record.exists)
		map_add(&record_cache->by_ino, &line->by_ino, line->cached.record.row.ino);
	list_init(&line->link);
	list_push(&record_cache->lines, &line->link);
}

int record_cache_put(struct record_cache *record_cache, const char *path,
                     const struct cached_record *old, const struct record_row *row,
                     struct batch *batch, struct error *err)
{
	if (row ? old->record.exists && record_rows_equal(row, &old->record.row)
	        : !old->record.exists)
		return 0;
	AUTO_FREE struct line *line = calloc(1, sizeof(*line) + strlen(path) + 1);
	if (!line || !stored_record_set(&line->cached.record, record_cache->volume.epoch, row))
		return error_oom(err);
	memcpy(line->path, path, strlen(path) + 1);
	line->ticket = UNSUBMITTED;
	line->cached.base = old->base;

	count(&record_cache->counts, old->base, likeness(&old->record), -1);
	count(&record_cache->counts, old->base, likeness(&line->cached.record), 1);
	if (old->record.exists && old->record.epoch < record_cache->volume.epoch)
		record_cache->replaced += ROW_BYTES + 2 * strlen(path) + old->record.strings.size;
	if (row)
		record_row_put(batch, &record_cache->volume, row);
	else
		record_row_drop(batch, &record_cache->volume, path, old->base != 0);
	add_line(record_cache, TAKE(line));
	return 0;
}

void record_cache_submitted(struct record_cache *record_cache, uint64_t ticket)
{
	for (struct list *link = record_cache->lines.prev; link != &record_cache->lines;
	     link = link->prev) {
		struct line *line = CONTAINER_OF(link, struct line, link);
		if (line->ticket != UNSUBMITTED)
			break;
		line->ticket = ticket;
	}
	forget_committed(record_cache);
}

int record_cache_paths(struct record_cache *record_cache, uint64_t ino, struct buffer *out_paths,
                       struct error *err)
{
	if (ino == 0) {
		LIST_EACH (link, &record_cache->lines)
			buffer_add_string(out_paths, CONTAINER_OF(link, struct line, link)->path);
	}
	for (struct map_link *link = map_find(&record_cache->by_ino, ino); link;
	     link = map_find_next(link))
		buffer_add_string(out_paths, CONTAINER_OF(link, struct line, by_ino)->path);
	return record_paths(record_cache->store, record_cache->volume.id, ino, out_paths, err);
}

struct change_counts record_cache_counts(const struct record_cache *record_cache)
{
	return record_cache->counts;
}

uint64_t record_cache_take_replaced(struct record_cache *record_cache)
{
	uint64_t replaced = record_cache->replaced;
	record_cache->replaced = 0;
	return replaced;
}
