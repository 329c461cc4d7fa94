#include "fs/store/content/extent_map.h"

#include "fs/base/cleanup.h"
#include "fs/store/content/chunk.h"

enum {
	/* Unchanged spans whose extents are kept in memory. */
	RECENT_SPANS = 8,
	/* Twice what a span of 4 KiB pages, each written by itself, comes to. */
	SHATTERED_EXTENTS = 2048,
};

/* Each span is stored, changed or both: `list` is 0 from a change until the next save, and the
 * extents are in memory at least that long. */
struct span {
	uint32_t number;
	uint32_t bytes;
	int64_t list;
	struct buffer extents; /* of struct item; without data if they aren't loaded */
	bool untidy;
};

struct layout {
	struct store *store;
	struct buffer spans; /* in order */
	uint64_t allocated;
	size_t untidy_count;
	bool shattered; /* some span may be */
	uint32_t recent[RECENT_SPANS];
	size_t loads;
};

static size_t span_count(const struct layout *layout)
{
	return BUFFER_COUNT(&layout->spans, struct span);
}

static struct span *span_at(const struct layout *layout, size_t at)
{
	return &BUFFER_ITEMS(&layout->spans, struct span)[at];
}

static size_t extent_count(const struct span *span)
{
	return BUFFER_COUNT(&span->extents, struct item);
}

static struct item *extent_at(const struct span *span, size_t at)
{
	return &BUFFER_ITEMS(&span->extents, struct item)[at];
}

/* The first span with this number or a higher one. */
static size_t search_spans(const struct layout *layout, uint64_t number)
{
	return FIRST_NOT(at, span_count(layout), span_at(layout, at)->number < number);
}

static struct span *find_span(const struct layout *layout, uint64_t number)
{
	size_t at = search_spans(layout, number);
	bool found = at < span_count(layout) && span_at(layout, at)->number == number;
	return found ? span_at(layout, at) : NULL;
}

/* The first extent that ends after `offset`. */
static size_t search_extents(const struct span *span, uint32_t offset)
{
	return FIRST_NOT(at, extent_count(span),
	                 extent_at(span, at)->start + extent_at(span, at)->size <= offset);
}

static void note_recent(struct layout *layout, const struct span *span)
{
	uint32_t *slot = &layout->recent[layout->loads++ % RECENT_SPANS];
	struct span *oldest = layout->loads > RECENT_SPANS ? find_span(layout, *slot) : NULL;
	if (oldest && oldest != span && oldest->list)
		buffer_free(&oldest->extents);
	*slot = span->number;
}

static int load_span(struct layout *layout, struct span *span, struct error *err)
{
	if (span->extents.data || !span->list)
		return 0;
	struct object list;
	int rc = list_get(layout->store, span->list, &list, &span->extents, err);
	if (rc < 0)
		buffer_free(&span->extents);
	else
		note_recent(layout, span);
	return rc;
}

static void set_untidy(struct layout *layout, struct span *span, bool untidy)
{
	layout->untidy_count = layout->untidy_count - span->untidy + untidy;
	span->untidy = untidy;
}

static void set_bytes(struct layout *layout, struct span *span, uint32_t bytes)
{
	layout->allocated = layout->allocated - span->bytes + bytes;
	span->bytes = bytes;
}

static void remove_spans(struct layout *layout, size_t first, size_t last)
{
	for (size_t at = first; at < last; at++) {
		set_bytes(layout, span_at(layout, at), 0);
		set_untidy(layout, span_at(layout, at), false);
		buffer_free(&span_at(layout, at)->extents);
	}
	buffer_splice(&layout->spans, first * sizeof(struct span),
	              (last - first) * sizeof(struct span), NULL, 0);
}

static int adopt_items(struct layout *layout, int depth, struct buffer *items, struct error *err)
{
	for (size_t i = 0; i < BUFFER_COUNT(items, struct item); i++) {
		const struct item *item = &BUFFER_ITEMS(items, struct item)[i];
		struct span span = { .number = item->start, .bytes = item->size, .list = item->id };
		if (depth > 0)
			buffer_append(&layout->spans, &span, sizeof(span));
		layout->allocated += item->size;
	}
	if (depth == 0 && items->size > 0) {
		struct span only = { .bytes = (uint32_t)layout->allocated, .extents = *items };
		if (buffer_append(&layout->spans, &only, sizeof(only)))
			*items = (struct buffer){ 0 };
	}
	return layout->spans.failed ? error_oom(err) : 0;
}

int layout_open(struct store *store, int64_t blob, struct object *out_blob,
                struct layout **out_layout, struct error *err)
{
	struct layout *layout = calloc(1, sizeof(*layout));
	if (!layout)
		return error_oom(err);
	layout->store = store;
	AUTO_BUFFER struct buffer items = { 0 };
	struct object list = { 0 };
	int rc = blob ? list_get(store, blob, &list, &items, err) : 0;
	if (rc == 0)
		rc = adopt_items(layout, list.depth, &items, err);
	if (rc < 0) {
		layout_close(layout);
		return rc;
	}
	*out_blob = list;
	*out_layout = layout;
	return 0;
}

void layout_close(struct layout *layout)
{
	if (!layout)
		return;
	remove_spans(layout, 0, span_count(layout));
	buffer_free(&layout->spans);
	free(layout);
}

uint64_t layout_allocated(const struct layout *layout)
{
	return layout->allocated;
}

int layout_next(struct layout *layout, uint64_t offset, struct piece *out_piece, struct error *err)
{
	for (size_t at = search_spans(layout, offset / SPAN_BYTES); at < span_count(layout); at++) {
		struct span *span = span_at(layout, at);
		int rc = load_span(layout, span, err);
		if (rc < 0)
			return rc;
		uint64_t base = span->number * SPAN_BYTES;
		uint32_t within = offset > base ? (uint32_t)(offset - base) : 0;
		size_t found = search_extents(span, within);
		if (found == extent_count(span))
			continue;
		const struct item *extent = extent_at(span, found);
		uint32_t passed = within > extent->start ? within - extent->start : 0;
		*out_piece = (struct piece){ base + extent->start + passed, extent->size - passed,
			                     extent->skip + passed, extent->id };
		return 1;
	}
	return 0;
}

/* A chunk stays whole while any of it is in use. That is cheap in a large file and could be a
 * thousand times the size of a small one. */
static void judge_tidiness(struct layout *layout, struct span *span, bool clipped)
{
	size_t count = extent_count(span);
	if (count > 2 + span->bytes / (CHUNK_MIN / 2) || (clipped && span->bytes < MIB))
		set_untidy(layout, span, true);
	layout->shattered |= count > SHATTERED_EXTENTS;
}

/* Puts `with` into a loaded span; an id of 0 makes a hole. */
static int edit_span(struct layout *layout, struct span *span, struct item with, struct error *err)
{
	uint32_t end = with.start + with.size, covered = 0;
	size_t first = search_extents(span, with.start), last = first;
	for (; last < extent_count(span) && extent_at(span, last)->start < end; last++) {
		const struct item *old = extent_at(span, last);
		covered += MIN(end, old->start + old->size) - MAX(with.start, old->start);
	}

	struct item put[3];
	size_t count = 0;
	if (first < last && extent_at(span, first)->start < with.start) {
		put[count] = *extent_at(span, first);
		put[count].size = with.start - put[count].start;
		count++;
	}
	if (with.id)
		put[count++] = with;
	const struct item *tail = first < last ? extent_at(span, last - 1) : NULL;
	if (tail && tail->start + tail->size > end)
		put[count++] = (struct item){ end, tail->start + tail->size - end,
			                      tail->skip + (end - tail->start), tail->id };

	if (!buffer_splice(&span->extents, first * sizeof(with), (last - first) * sizeof(with), put,
	                   count * sizeof(with)))
		return error_oom(err);
	span->list = 0;
	set_bytes(layout, span, span->bytes - covered + (with.id ? with.size : 0));
	judge_tidiness(layout, span, count > (with.id ? 1 : 0));
	return 0;
}

static int put_in_span(struct layout *layout, uint64_t number, struct item with, struct error *err)
{
	size_t at = search_spans(layout, number);
	struct span fresh = { .number = (uint32_t)number };
	if (!find_span(layout, number) &&
	    !buffer_splice(&layout->spans, at * sizeof(fresh), 0, &fresh, sizeof(fresh)))
		return error_oom(err);
	struct span *span = span_at(layout, at);
	int rc = load_span(layout, span, err);
	if (rc == 0)
		rc = edit_span(layout, span, with, err);
	if (span->bytes == 0)
		remove_spans(layout, at, at + 1);
	return rc;
}

int layout_put(struct layout *layout, struct piece piece, struct error *err)
{
	int rc = 0;
	while (rc == 0 && piece.size > 0) {
		uint32_t start = piece.start % SPAN_BYTES;
		uint32_t size = (uint32_t)MIN(piece.size, SPAN_BYTES - start);
		rc = put_in_span(layout, piece.start / SPAN_BYTES,
		                 (struct item){ start, size, piece.skip, piece.chunk }, err);
		piece = (struct piece){ piece.start + size, piece.size - size, piece.skip + size,
			                piece.chunk };
	}
	return rc;
}

static int punch_part(struct layout *layout, uint64_t start, uint64_t end, struct error *err)
{
	return layout_put(layout, (struct piece){ .start = start, .size = (uint32_t)(end - start) },
	                  err);
}

/* Whole spans go without being loaded. */
int layout_punch(struct layout *layout, uint64_t start, uint64_t end, struct error *err)
{
	uint64_t first = (start + SPAN_BYTES - 1) / SPAN_BYTES, last = end / SPAN_BYTES;
	if (first > last)
		return punch_part(layout, start, end, err);
	int rc = punch_part(layout, start, first * SPAN_BYTES, err);
	if (rc < 0)
		return rc;
	remove_spans(layout, search_spans(layout, first), search_spans(layout, last));
	return punch_part(layout, last * SPAN_BYTES, end, err);
}

bool layout_find_untidy(struct layout *layout, bool shattered, uint64_t *out_start)
{
	if (shattered ? !layout->shattered : layout->untidy_count == 0)
		return false;
	for (size_t at = 0; at < span_count(layout); at++) {
		struct span *span = span_at(layout, at);
		if (span->untidy && (!shattered || extent_count(span) > SHATTERED_EXTENTS)) {
			*out_start = span->number * SPAN_BYTES;
			return true;
		}
	}
	layout->shattered = false;
	return false;
}

void layout_tidied(struct layout *layout, uint64_t start)
{
	struct span *span = find_span(layout, start / SPAN_BYTES);
	if (span)
		set_untidy(layout, span, false);
}

static int save_span(struct layout *layout, struct span *span, int64_t tenant, struct buffer *pins,
                     struct error *err)
{
	struct object list = { .tenant = tenant, .size = SPAN_BYTES };
	int rc = list_put(layout->store, &list, &span->extents, pins, err);
	if (rc == 0) {
		span->list = list.id;
		note_recent(layout, span);
	}
	return rc;
}

/* Most files fit in one span, whose extents are then the blob's own items. */
static int save_flat(struct layout *layout, struct object *blob, struct buffer *pins,
                     struct error *err)
{
	struct span empty = { 0 }, *span = span_count(layout) > 0 ? span_at(layout, 0) : &empty;
	int rc = load_span(layout, span, err);
	if (rc < 0)
		return rc;
	span->list = 0; /* the blob won't keep that list alive */
	return list_put(layout->store, blob, &span->extents, pins, err);
}

int layout_save(struct layout *layout, struct object *blob, struct buffer *pins, struct error *err)
{
	blob->depth = blob->size > SPAN_BYTES;
	if (blob->depth == 0)
		return save_flat(layout, blob, pins, err);

	AUTO_BUFFER struct buffer items = { 0 };
	for (size_t at = 0; at < span_count(layout); at++) {
		struct span *span = span_at(layout, at);
		int rc = span->list ? 0 : save_span(layout, span, blob->tenant, pins, err);
		if (rc < 0)
			return rc;
		struct item item = { .start = span->number, .size = span->bytes, .id = span->list };
		buffer_append(&items, &item, sizeof(item));
	}
	return items.failed ? error_oom(err) : list_put(layout->store, blob, &items, pins, err);
}
