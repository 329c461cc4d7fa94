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
	struct posting posting;
	char path[];
};

struct ledger {
	struct store *store;
	struct volume_row volume;
	uint64_t seed;
	struct map by_path, by_ino;
	struct list lines; /* by ticket */
	struct change_counts counts;
	uint64_t replaced;
};

struct ledger *ledger_new(struct store *store)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));
	if (!ledger)
		return NULL;
	ledger->store = store;
	arc4random_buf(&ledger->seed, sizeof(ledger->seed));
	list_init(&ledger->lines);
	return ledger;
}

static void remove_line(struct ledger *ledger, struct line *line)
{
	map_remove(&ledger->by_path, &line->by_path);
	if (line->posting.record.exists)
		map_remove(&ledger->by_ino, &line->by_ino);
	list_remove(&line->link);
	stored_record_free(&line->posting.record);
	free(line);
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	LIST_EACH (link, &ledger->lines)
		remove_line(ledger, CONTAINER_OF(link, struct line, link));
	map_free(&ledger->by_path);
	map_free(&ledger->by_ino);
	free(ledger);
}

static void forget_committed(struct ledger *ledger)
{
	uint64_t committed = 0;
	LIST_EACH (link, &ledger->lines) {
		struct line *line = CONTAINER_OF(link, struct line, link);
		if (line->ticket != committed && !store_has_committed(ledger->store, line->ticket))
			break;
		committed = line->ticket;
		remove_line(ledger, line);
	}
}

void ledger_turn_to(struct ledger *ledger, const struct volume_row *volume)
{
	if (volume->epoch != ledger->volume.epoch)
		ledger->counts = (struct change_counts){ 0 };
	ledger->volume = *volume;
	forget_committed(ledger);
}

static uint64_t hash_path(const struct ledger *ledger, const char *path)
{
	return XXH3_64bits_withSeed(path, strlen(path), ledger->seed);
}

static struct line *find_line(const struct ledger *ledger, const char *path)
{
	for (struct map_link *link = map_find(&ledger->by_path, hash_path(ledger, path)); link;
	     link = map_find_next(link))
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

static int find_base(struct ledger *ledger, const char *path, uint64_t *out_base, struct error *err)
{
	AUTO_RECORD struct stored_record base = { 0 };
	int rc = record_row_get(ledger->store, ledger->volume.id, path, ledger->volume.epoch - 1,
	                        &base, err);
	*out_base = likeness(&base);
	return rc;
}

int ledger_get(struct ledger *ledger, const char *path, struct posting *out_posting,
               struct error *err)
{
	const struct line *line = find_line(ledger, path);
	struct stored_record *record = &out_posting->record;
	int rc = 0;
	if (!line)
		rc = record_row_get(ledger->store, ledger->volume.id, path, INT64_MAX, record, err);
	else if (!stored_record_set(record, line->posting.record.epoch,
	                            line->posting.record.exists ? &line->posting.record.row : NULL))
		rc = error_oom(err);
	if (rc == 0 && !line && record->epoch == ledger->volume.epoch)
		return find_base(ledger, path, &out_posting->base, err);
	out_posting->base = line && record->epoch == ledger->volume.epoch ? line->posting.base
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

static void add_line(struct ledger *ledger, struct line *line)
{
	struct line *older = find_line(ledger, line->path);
	if (older)
		remove_line(ledger, older);
	map_add(&ledger->by_path, &line->by_path, hash_path(ledger, line->path));
	if (line->posting.record.exists)
		map_add(&ledger->by_ino, &line->by_ino, line->posting.record.row.ino);
	list_init(&line->link);
	list_push(&ledger->lines, &line->link);
}

int ledger_put(struct ledger *ledger, const char *path, const struct posting *old,
               const struct record_row *row, struct batch *batch, struct error *err)
{
	if (row ? old->record.exists && record_rows_agree(row, &old->record.row)
	        : !old->record.exists)
		return 0;
	AUTO_FREE struct line *line = calloc(1, sizeof(*line) + strlen(path) + 1);
	if (!line || !stored_record_set(&line->posting.record, ledger->volume.epoch, row))
		return error_oom(err);
	memcpy(line->path, path, strlen(path) + 1);
	line->ticket = UNSUBMITTED;
	line->posting.base = old->base;

	count(&ledger->counts, old->base, likeness(&old->record), -1);
	count(&ledger->counts, old->base, likeness(&line->posting.record), 1);
	if (old->record.exists && old->record.epoch < ledger->volume.epoch)
		ledger->replaced += ROW_BYTES + 2 * strlen(path) + old->record.strings.size;
	if (row)
		record_row_put(batch, &ledger->volume, row);
	else
		record_row_drop(batch, &ledger->volume, path, old->base != 0);
	add_line(ledger, TAKE(line));
	return 0;
}

void ledger_submitted(struct ledger *ledger, uint64_t ticket)
{
	for (struct list *link = ledger->lines.prev; link != &ledger->lines; link = link->prev) {
		struct line *line = CONTAINER_OF(link, struct line, link);
		if (line->ticket != UNSUBMITTED)
			break;
		line->ticket = ticket;
	}
	forget_committed(ledger);
}

int ledger_paths(struct ledger *ledger, uint64_t ino, struct buffer *out_paths, struct error *err)
{
	if (ino == 0) {
		LIST_EACH (link, &ledger->lines)
			buffer_add_string(out_paths, CONTAINER_OF(link, struct line, link)->path);
	}
	for (struct map_link *link = map_find(&ledger->by_ino, ino); link;
	     link = map_find_next(link))
		buffer_add_string(out_paths, CONTAINER_OF(link, struct line, by_ino)->path);
	return record_paths(ledger->store, ledger->volume.id, ino, out_paths, err);
}

struct change_counts ledger_counts(const struct ledger *ledger)
{
	return ledger->counts;
}

uint64_t ledger_take_replaced(struct ledger *ledger)
{
	uint64_t replaced = ledger->replaced;
	ledger->replaced = 0;
	return replaced;
}
