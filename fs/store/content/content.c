#include "fs/store/content/content.h"

#include "fs/base/cleanup.h"
#include "fs/store/capacity.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/internal.h"
#include "fs/store/internal.h"

/* A file's buffer is cut into chunks from this size on, and emptied if scattered writes keep it
 * this full. */
#define FLUSH_FROM MIB
#define RANGES_MAX 1024

static void update_pending_bytes(struct content *content)
{
	capacity_add_pending(content->store->capacity,
	                     (int64_t)content->dirty.bytes - (int64_t)content->pending_bytes);
	content->pending_bytes = content->dirty.bytes;
}

int content_open(struct store *store, int64_t tenant, int64_t blob, struct content **out_content,
                 struct error *err)
{
	AUTO_FREE struct content *content = calloc(1, sizeof(*content));
	if (!content)
		return error_oom(err);
	struct object found;
	int rc = extent_map_open(store, blob, &found, &content->extent_map, err);
	if (rc < 0)
		return rc;
	content->store = store;
	content->tenant = tenant;
	content->size = found.size;
	content_set_known_hash(content, &found);
	*out_content = TAKE(content);
	return 0;
}

void content_close(struct content *content)
{
	if (!content)
		return;
	dirty_truncate(&content->dirty, 0);
	update_pending_bytes(content);
	extent_map_close(content->extent_map);
	bytes_drop(&content->held);
	pins_release(content->store->pins, &content->pins);
	EVP_MD_CTX_free(content->sha256);
	free(content);
}

uint64_t content_size(const struct content *content)
{
	return content->size;
}

uint64_t content_allocated(const struct content *content)
{
	return MIN(content->size, extent_map_allocated(content->extent_map) + content->dirty.bytes);
}

size_t content_buffered(const struct content *content)
{
	return content->dirty.bytes;
}

int content_write(struct content *content, uint64_t offset, const void *data, size_t size,
                  struct error *err)
{
	if (size == 0)
		return 0;
	if (!dirty_write(&content->dirty, offset, data, size))
		return error_oom(err);
	update_pending_bytes(content);
	content_invalidate_hash(content, offset);
	content->size = MAX(content->size, offset + size);
	return 0;
}

int content_truncate(struct content *content, uint64_t size, struct error *err)
{
	int rc = 0;
	if (size < content->size)
		rc = extent_map_punch(content->extent_map, size, CONTENT_SIZE_MAX, err);
	if (rc < 0)
		return rc;
	dirty_truncate(&content->dirty, size);
	update_pending_bytes(content);
	content_invalidate_hash(content, size);
	content->size = size;
	return 0;
}

static int store_chunk(struct content *content, uint64_t offset, const unsigned char *data,
                       size_t size, struct error *err)
{
	struct chunk_extent extent = { .start = offset, .size = (uint32_t)size };
	int rc = chunk_put(content->store, content->tenant, data, size, &content->pins,
	                   &extent.chunk, err);
	if (rc < 0)
		return rc;
	rc = extent_map_put(content->extent_map, extent, err);
	if (rc == 0 && offset + size == content->size)
		content->tail_extent = extent;
	return rc;
}

/* Cuts chunks from the range for as long as it has `min_size` bytes left. What stays isn't hashed,
 * so that a writer may still go back to it at no cost. */
static int cut_range(struct content *content, const struct dirty_range *range, size_t min_size,
                     size_t *out_done, struct error *err)
{
	size_t done = 0, all = range->bytes.size;
	struct hashing hashing;
	hashing_begin(&hashing, content, range, all - MIN(all, min_size));
	int rc = 0;
	while (rc == 0 && all - done >= min_size) {
		const unsigned char *data = (unsigned char *)range->bytes.data + done;
		size_t size = chunker_cut(data, all - done);
		rc = store_chunk(content, range->start + done, data, size, err);
		if (rc == 0)
			done += size;
	}
	hashing_end(&hashing, done);
	*out_done = done;
	return rc;
}

static int cut_ranges(struct content *content, size_t min_size, struct error *err)
{
	int rc = 0;
	for (size_t at = 0; rc == 0 && at < dirty_count(&content->dirty);) {
		size_t done;
		rc = cut_range(content, dirty_range_at(&content->dirty, at), min_size, &done, err);
		at += dirty_consume(&content->dirty, at, done);
	}
	update_pending_bytes(content);
	return rc;
}

/* Finds the run of extents that starts at or after *offset, and ends at `limit` or at a hole of at
 * least HOLE_MIN. Returns 1, or 0 if there is none. */
static int find_run(struct content *content, uint64_t *offset, uint64_t limit, uint64_t *out_end,
                    struct error *err)
{
	struct chunk_extent extent;
	int rc = extent_map_next(content->extent_map, *offset, &extent, err);
	if (rc <= 0 || extent.start >= limit)
		return MIN(rc, 0);
	*offset = extent.start;
	do {
		*out_end = extent.start + extent.size;
		rc = extent_map_next(content->extent_map, *out_end, &extent, err);
	} while (rc > 0 && extent.start < MIN(limit, *out_end + HOLE_MIN));
	return rc < 0 ? rc : 1;
}

/* Writes a span's own bytes over it, so that they are cut as if they had come in order. */
int content_defragment_span(struct content *content, uint64_t start, struct error *err)
{
	uint64_t offset = start, end = 0;
	int rc;
	while ((rc = find_run(content, &offset, start + SPAN_BYTES, &end, err)) > 0) {
		AUTO_FREE void *bytes = malloc(end - offset);
		if (bytes)
			rc = content_read(content, offset, bytes, end - offset, err);
		else
			rc = error_oom(err);
		if (rc < 0)
			break;
		if (!dirty_write(&content->dirty, offset, bytes, end - offset))
			return error_oom(err);
		offset = end;
	}
	if (rc == 0)
		rc = cut_ranges(content, 1, err);
	extent_map_mark_defragmented(content->extent_map, start);
	return rc;
}

/* A seal cuts a chunk wherever a stream has got to. Putting that chunk's bytes back in front of the
 * buffer makes the cuts depend on the bytes alone. Writing them twice pays only when much follows.
 * The file is right either way, so a failure is no error. */
static void rebuffer_tail(struct content *content)
{
	struct chunk_extent tail = content->tail_extent;
	if (!tail.size || dirty_count(&content->dirty) != 1)
		return;
	content->tail_extent.size = 0;
	bool has_holes = content_allocated(content) < content->size;
	if (dirty_range_at(&content->dirty, 0)->start != tail.start + tail.size || has_holes ||
	    store_admit(content->store, tail.size, NULL) < 0)
		return;
	AUTO_FREE void *bytes = malloc(tail.size);
	if (bytes && content_read(content, tail.start, bytes, tail.size, NULL) > 0 &&
	    dirty_write(&content->dirty, tail.start, bytes, tail.size))
		update_pending_bytes(content);
}

bool content_needs_flush(const struct content *content)
{
	return content->dirty.bytes >= FLUSH_FROM || dirty_count(&content->dirty) >= RANGES_MAX;
}

int content_flush_chunks(struct content *content, bool all, struct error *err)
{
	if (content->dirty.bytes >= FLUSH_FROM)
		rebuffer_tail(content);
	int rc = all ? 0 : cut_ranges(content, CHUNK_MAX, err);
	if (rc == 0 && (all || content_needs_flush(content)))
		rc = cut_ranges(content, 1, err);
	for (uint64_t start;
	     rc == 0 && extent_map_find_fragmented(content->extent_map, true, &start);)
		rc = content_defragment_span(content, start, err);
	return rc;
}

int blob_pin(struct store *store, int64_t blob, struct buffer *pins, struct error *err)
{
	int rc = blob ? pins_add(store->pins, blob, pins) : 0;
	return rc < 0 ? error_set(err, -rc, "keep a file's content") : 0;
}

void blob_unpin_all(struct store *store, struct buffer *pins)
{
	pins_release(store->pins, pins);
}
