#include "fs/store/content/extent_map.h"

#include "fs/base/cleanup.h"
#include "fs/store/content/chunk.h"

enum {
	/* Unchanged spans whose extents are kept in memory. */
	RECENT_SPANS = 8,
	/* Twice what a span of 4 KiB pages, each written by itself, comes to. */
	SPAN_EXTENTS_MAX = 2048,
};

/* Each span is stored, changed or both: `list` is 0 from a change until the next save, and the
 * extents are in memory at least that long. */
struct extent_span {
	uint32_t number;
	uint32_t bytes;
	int64_t list;
	struct buffer extents; /* of struct list_item; without data if they aren't loaded */
	bool is_fragmented;
};

struct extent_map {
	struct store *store;
	struct buffer spans; /* in order */
	uint64_t allocated;
	size_t fragmented_count;
	bool may_exceed_max; /* some span may have more than SPAN_EXTENTS_MAX extents */
	uint32_t recent[RECENT_SPANS];
	size_t loads;
};

static size_t span_count(const struct extent_map *extent_map)
{
	return BUFFER_COUNT(&extent_map->spans, struct extent_span);
}

static struct extent_span *span_at(const struct extent_map *extent_map, size_t at)
{
	return &BUFFER_ITEMS(&extent_map->spans, struct extent_span)[at];
}

static size_t extent_count(const struct extent_span *span)
{
	return BUFFER_COUNT(&span->extents, struct list_item);
}

static struct list_item *extent_at(const struct extent_span *span, size_t at)
{
	return &BUFFER_ITEMS(&span->extents, struct list_item)[at];
}

/* The first span with this number or a higher one. */
static size_t search_spans(const struct extent_map *extent_map, uint64_t number)
{
	return LOWER_BOUND(at, span_count(extent_map), span_at(extent_map, at)->number < number);
}

static struct extent_span *find_span(const struct extent_map *extent_map, uint64_t number)
{
	size_t at = search_spans(extent_map, number);
	bool found = at < span_count(extent_map) && span_at(extent_map, at)->number == number;
	return found ? span_at(extent_map, at) : NULL;
}

/* The first extent that ends after `offset`. */
static size_t search_extents(const struct extent_span *span, uint32_t offset)
{
	return LOWER_BOUND(at, extent_count(span),
	                   extent_at(span, at)->start + extent_at(span, at)->size <= offset);
}

/* Keeps this span's extents in memory, and frees those of the least recently loaded stored span. */
static void mark_recent(struct extent_map *extent_map, const struct extent_span *span)
{
	uint32_t *slot = &extent_map->recent[extent_map->loads++ % RECENT_SPANS];
	struct extent_span *oldest =
		extent_map->loads > RECENT_SPANS ? find_span(extent_map, *slot) : NULL;
	if (oldest && oldest != span && oldest->list)
		buffer_free(&oldest->extents);
	*slot = span->number;
}

static int load_span(struct extent_map *extent_map, struct extent_span *span, struct error *err)
{
	if (span->extents.data || !span->list)
		return 0;
	struct object list;
	int rc = list_get(extent_map->store, span->list, &list, &span->extents, err);
	if (rc < 0)
		buffer_free(&span->extents);
	else
		mark_recent(extent_map, span);
	return rc;
}

static void set_fragmented(struct extent_map *extent_map, struct extent_span *span,
                           bool is_fragmented)
{
	extent_map->fragmented_count =
		extent_map->fragmented_count - span->is_fragmented + is_fragmented;
	span->is_fragmented = is_fragmented;
}

static void set_bytes(struct extent_map *extent_map, struct extent_span *span, uint32_t bytes)
{
	extent_map->allocated = extent_map->allocated - span->bytes + bytes;
	span->bytes = bytes;
}

static void remove_spans(struct extent_map *extent_map, size_t first, size_t last)
{
	for (size_t at = first; at < last; at++) {
		set_bytes(extent_map, span_at(extent_map, at), 0);
		set_fragmented(extent_map, span_at(extent_map, at), false);
		buffer_free(&span_at(extent_map, at)->extents);
	}
	buffer_splice(&extent_map->spans, first * sizeof(struct extent_span),
	              (last - first) * sizeof(struct extent_span), NULL, 0);
}

static int load_items(struct extent_map *extent_map, int depth, struct buffer *items,
                      struct error *err)
{
	for (size_t i = 0; i < BUFFER_COUNT(items, struct list_item); i++) {
		const struct list_item *item = &BUFFER_ITEMS(items, struct list_item)[i];
		struct extent_span span = { .number = item->start,
			                    .bytes = item->size,
			                    .list = item->id };
		if (depth > 0)
			buffer_append(&extent_map->spans, &span, sizeof(span));
		extent_map->allocated += item->size;
	}
	if (depth == 0 && items->size > 0) {
		struct extent_span only = { .bytes = (uint32_t)extent_map->allocated,
			                    .extents = *items };
		if (buffer_append(&extent_map->spans, &only, sizeof(only)))
			*items = (struct buffer){ 0 };
	}
	return extent_map->spans.failed ? error_oom(err) : 0;
}

int extent_map_open(struct store *store, int64_t blob, struct object *out_blob,
                    struct extent_map **out_map, struct error *err)
{
	struct extent_map *extent_map = calloc(1, sizeof(*extent_map));
	if (!extent_map)
		return error_oom(err);
	extent_map->store = store;
	AUTO_BUFFER struct buffer items = { 0 };
	struct object list = { 0 };
	int rc = blob ? list_get(store, blob, &list, &items, err) : 0;
	if (rc == 0)
		rc = load_items(extent_map, list.depth, &items, err);
	if (rc < 0) {
		extent_map_close(extent_map);
		return rc;
	}
	*out_blob = list;
	*out_map = extent_map;
	return 0;
}

void extent_map_close(struct extent_map *extent_map)
{
	if (!extent_map)
		return;
	remove_spans(extent_map, 0, span_count(extent_map));
	buffer_free(&extent_map->spans);
	free(extent_map);
}

uint64_t extent_map_allocated(const struct extent_map *extent_map)
{
	return extent_map->allocated;
}

int extent_map_next(struct extent_map *extent_map, uint64_t offset, struct chunk_extent *out_extent,
                    struct error *err)
{
	for (size_t at = search_spans(extent_map, offset / SPAN_BYTES); at < span_count(extent_map);
	     at++) {
		struct extent_span *span = span_at(extent_map, at);
		int rc = load_span(extent_map, span, err);
		if (rc < 0)
			return rc;
		uint64_t base = span->number * SPAN_BYTES;
		uint32_t within = offset > base ? (uint32_t)(offset - base) : 0;
		size_t found = search_extents(span, within);
		if (found == extent_count(span))
			continue;
		const struct list_item *extent = extent_at(span, found);
		uint32_t passed = within > extent->start ? within - extent->start : 0;
		*out_extent =
			(struct chunk_extent){ base + extent->start + passed, extent->size - passed,
			                       extent->skip + passed, extent->id };
		return 1;
	}
	return 0;
}

/* A chunk stays whole while any of it is in use. That is cheap in a large file and could be a
 * thousand times the size of a small one. */
static void check_fragmentation(struct extent_map *extent_map, struct extent_span *span,
                                bool clipped)
{
	size_t count = extent_count(span);
	if (count > 2 + span->bytes / (CHUNK_MIN / 2) || (clipped && span->bytes < MIB))
		set_fragmented(extent_map, span, true);
	extent_map->may_exceed_max |= count > SPAN_EXTENTS_MAX;
}

/* Puts `with` into a loaded span; an id of 0 makes a hole. */
static int edit_span(struct extent_map *extent_map, struct extent_span *span, struct list_item with,
                     struct error *err)
{
	uint32_t end = with.start + with.size, covered = 0;
	size_t first = search_extents(span, with.start), last = first;
	for (; last < extent_count(span) && extent_at(span, last)->start < end; last++) {
		const struct list_item *old = extent_at(span, last);
		covered += MIN(end, old->start + old->size) - MAX(with.start, old->start);
	}

	struct list_item put[3];
	size_t count = 0;
	if (first < last && extent_at(span, first)->start < with.start) {
		put[count] = *extent_at(span, first);
		put[count].size = with.start - put[count].start;
		count++;
	}
	if (with.id)
		put[count++] = with;
	const struct list_item *tail = first < last ? extent_at(span, last - 1) : NULL;
	if (tail && tail->start + tail->size > end)
		put[count++] = (struct list_item){ end, tail->start + tail->size - end,
			                           tail->skip + (end - tail->start), tail->id };

	if (!buffer_splice(&span->extents, first * sizeof(with), (last - first) * sizeof(with), put,
	                   count * sizeof(with)))
		return error_oom(err);
	span->list = 0;
	set_bytes(extent_map, span, span->bytes - covered + (with.id ? with.size : 0));
	check_fragmentation(extent_map, span, count > (with.id ? 1 : 0));
	return 0;
}

static int put_in_span(struct extent_map *extent_map, uint64_t number, struct list_item with,
                       struct error *err)
{
	size_t at = search_spans(extent_map, number);
	struct extent_span fresh = { .number = (uint32_t)number };
	if (!find_span(extent_map, number) &&
	    !buffer_splice(&extent_map->spans, at * sizeof(fresh), 0, &fresh, sizeof(fresh)))
		return error_oom(err);
	struct extent_span *span = span_at(extent_map, at);
	int rc = load_span(extent_map, span, err);
	if (rc == 0)
		rc = edit_span(extent_map, span, with, err);
	if (span->bytes == 0)
		remove_spans(extent_map, at, at + 1);
	return rc;
}

int extent_map_put(struct extent_map *extent_map, struct chunk_extent extent, struct error *err)
{
	int rc = 0;
	while (rc == 0 && extent.size > 0) {
		uint32_t start = extent.start % SPAN_BYTES;
		uint32_t size = (uint32_t)MIN(extent.size, SPAN_BYTES - start);
		rc = put_in_span(extent_map, extent.start / SPAN_BYTES,
		                 (struct list_item){ start, size, extent.skip, extent.chunk }, err);
		extent = (struct chunk_extent){ extent.start + size, extent.size - size,
			                        extent.skip + size, extent.chunk };
	}
	return rc;
}

static int punch_part(struct extent_map *extent_map, uint64_t start, uint64_t end,
                      struct error *err)
{
	return extent_map_put(
		extent_map,
		(struct chunk_extent){ .start = start, .size = (uint32_t)(end - start) }, err);
}

/* Whole spans are removed without being loaded. */
int extent_map_punch(struct extent_map *extent_map, uint64_t start, uint64_t end, struct error *err)
{
	uint64_t first = (start + SPAN_BYTES - 1) / SPAN_BYTES, last = end / SPAN_BYTES;
	if (first > last)
		return punch_part(extent_map, start, end, err);
	int rc = punch_part(extent_map, start, first * SPAN_BYTES, err);
	if (rc < 0)
		return rc;
	remove_spans(extent_map, search_spans(extent_map, first), search_spans(extent_map, last));
	return punch_part(extent_map, last * SPAN_BYTES, end, err);
}

bool extent_map_find_fragmented(struct extent_map *extent_map, bool only_severe,
                                uint64_t *out_start)
{
	if (only_severe ? !extent_map->may_exceed_max : extent_map->fragmented_count == 0)
		return false;
	for (size_t at = 0; at < span_count(extent_map); at++) {
		struct extent_span *span = span_at(extent_map, at);
		if (span->is_fragmented &&
		    (!only_severe || extent_count(span) > SPAN_EXTENTS_MAX)) {
			*out_start = span->number * SPAN_BYTES;
			return true;
		}
	}
	extent_map->may_exceed_max = false;
	return false;
}

void extent_map_mark_defragmented(struct extent_map *extent_map, uint64_t start)
{
	struct extent_span *span = find_span(extent_map, start / SPAN_BYTES);
	if (span)
		set_fragmented(extent_map, span, false);
}

static int save_span(struct extent_map *extent_map, struct extent_span *span, int64_t tenant,
                     struct buffer *pins, struct error *err)
{
	struct object list = { .tenant = tenant, .size = SPAN_BYTES };
	int rc = list_put(extent_map->store, &list, &span->extents, pins, err);
	if (rc == 0) {
		span->list = list.id;
		mark_recent(extent_map, span);
	}
	return rc;
}

/* Most files fit in one span, whose extents are then the blob's own items. */
static int save_flat(struct extent_map *extent_map, struct object *blob, struct buffer *pins,
                     struct error *err)
{
	struct extent_span empty = { 0 },
			   *span = span_count(extent_map) > 0 ? span_at(extent_map, 0) : &empty;
	int rc = load_span(extent_map, span, err);
	if (rc < 0)
		return rc;
	span->list = 0; /* the blob won't keep that list alive */
	return list_put(extent_map->store, blob, &span->extents, pins, err);
}

int extent_map_save(struct extent_map *extent_map, struct object *blob, struct buffer *pins,
                    struct error *err)
{
	blob->depth = blob->size > SPAN_BYTES;
	if (blob->depth == 0)
		return save_flat(extent_map, blob, pins, err);

	AUTO_BUFFER struct buffer items = { 0 };
	for (size_t at = 0; at < span_count(extent_map); at++) {
		struct extent_span *span = span_at(extent_map, at);
		int rc = span->list ? 0 : save_span(extent_map, span, blob->tenant, pins, err);
		if (rc < 0)
			return rc;
		struct list_item item = { .start = span->number,
			                  .size = span->bytes,
			                  .id = span->list };
		buffer_append(&items, &item, sizeof(item));
	}
	return items.failed ? error_oom(err) : list_put(extent_map->store, blob, &items, pins, err);
}
