/* Operations on content's extents alone: finding holes, making them, and copying by reference. Each
 * first turns the buffered bytes into chunks, so that the extent map is complete. */
#include "fs/base/cleanup.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/internal.h"
#include "fs/store/internal.h"

/* The limits of one shared range, which keep it to a few milliseconds of work. */
#define RANGE_BYTES_MAX GIB
enum {
	RANGE_EXTENTS_MAX = 16384
};

/* An extent keeps its whole chunk alive and takes an item in a list, and no quota counts either. So
 * a range below SHARE_FROM, or with extents below EXTENT_BYTES_MIN on average, is better copied. */
#define SHARE_FROM (512 * KIB)
#define EXTENT_BYTES_MIN (2 * KIB)

struct shared_range {
	struct store *store;
	int64_t tenant;
	uint64_t offset, size, allocated;
	struct buffer extents, pins;
	struct known_hash source; /* valid if the whole source file's hash is known */
};

int content_seek(struct content *content, uint64_t offset, bool hole, uint64_t *out_offset,
                 struct error *err)
{
	if (offset >= content->size)
		return error_set(err, ENXIO, "seek");
	struct chunk_extent extent = { 0 };
	int rc = content_flush_chunks(content, true, err);
	rc = rc ?: extent_map_next(content->extent_map, offset, &extent, err);
	if (hole && extent_map_allocated(content->extent_map) == content->size)
		offset = content->size;
	while (hole && rc > 0 && extent.start == offset) {
		offset += extent.size;
		rc = extent_map_next(content->extent_map, offset, &extent, err);
	}
	if (rc < 0 || (!hole && rc == 0))
		return rc ?: error_set(err, ENXIO, "seek");
	*out_offset = hole ? offset : extent.start;
	return 0;
}

int content_punch(struct content *content, uint64_t offset, uint64_t size, struct error *err)
{
	if (offset >= content->size)
		return 0;
	int rc = content_flush_chunks(content, true, err);
	content_invalidate_hash(content, offset);
	if (rc < 0)
		return rc;
	return extent_map_punch(content->extent_map, offset, MIN(offset + size, content->size),
	                        err);
}

static int collect_extents(struct content *content, struct shared_range *shared_range,
                           struct error *err)
{
	uint64_t end = shared_range->offset + shared_range->size;
	for (uint64_t at = shared_range->offset; at < end;) {
		if (BUFFER_COUNT(&shared_range->extents, struct chunk_extent) ==
		    RANGE_EXTENTS_MAX) {
			shared_range->size = at - shared_range->offset;
			return 0;
		}
		struct chunk_extent extent;
		int rc = extent_map_next(content->extent_map, at, &extent, err);
		if (rc <= 0 || extent.start >= end)
			return MIN(rc, 0);
		extent.size = (uint32_t)MIN(extent.size, end - extent.start);
		/* A file that is written to must be whole without the bucket. */
		if (pins_add(content->store->pins, extent.chunk, &shared_range->pins) < 0 ||
		    chunk_is_local(content->store, extent.chunk, NULL) <= 0)
			return error_set(err, EXDEV, "share content");
		if (!buffer_append(&shared_range->extents, &extent, sizeof(extent)))
			return error_oom(err);
		shared_range->allocated += extent.size;
		at = extent.start + extent.size;
	}
	return 0;
}

int content_get_range(struct content *content, uint64_t offset, uint64_t size,
                      struct shared_range **out_range, struct error *err)
{
	struct shared_range *shared_range = malloc(sizeof(*shared_range));
	if (!shared_range)
		return error_oom(err);
	uint64_t left = content->size - MIN(offset, content->size);
	*shared_range = (struct shared_range){ content->store, content->tenant, offset,
		                               MIN(MIN(size, left), RANGE_BYTES_MAX) };
	if (content_hash_is_known(content))
		shared_range->source = content->known;
	int rc = content_flush_chunks(content, true, err);
	rc = rc ?: collect_extents(content, shared_range, err);
	if (rc < 0) {
		shared_range_free(shared_range);
		return rc;
	}
	*out_range = shared_range;
	return 0;
}

uint64_t shared_range_size(const struct shared_range *shared_range)
{
	return shared_range->size;
}

size_t shared_range_list_bytes(const struct shared_range *shared_range)
{
	return shared_range->extents.size;
}

void shared_range_free(struct shared_range *shared_range)
{
	if (!shared_range)
		return;
	pins_release(shared_range->store->pins, &shared_range->pins);
	buffer_free(&shared_range->extents);
	free(shared_range);
}

/* A file that is copied from its start, in order, ends up with its source's hash. */
static void inherit_hash(struct content *content, uint64_t offset,
                         const struct shared_range *shared_range)
{
	struct known_hash *known = &content->known;
	bool continues = offset == 0 ||
	                 (known->valid && known->matches == offset &&
	                  memcmp(known->sha256, shared_range->source.sha256, SHA256_BYTES) == 0);
	if (shared_range->source.valid && offset == shared_range->offset && continues) {
		*known = shared_range->source;
		known->matches = offset + shared_range->size;
	}
}

/* A whole copy of a finalized file is shared even if it is small, since it becomes that file's own
 * blob. */
static bool is_worth_sharing(const struct content *content, uint64_t offset,
                             const struct shared_range *shared_range)
{
	size_t extents = BUFFER_COUNT(&shared_range->extents, struct chunk_extent);
	bool whole = shared_range->source.valid &&
	             shared_range->size == shared_range->source.size && offset == 0 &&
	             content->size <= shared_range->size;
	if (shared_range->allocated < extents * EXTENT_BYTES_MIN)
		return whole && extents == 1;
	return whole || extents == 0 || shared_range->allocated >= SHARE_FROM;
}

int content_put_range(struct content *content, uint64_t offset, struct shared_range *shared_range,
                      struct error *err)
{
	if (shared_range->tenant != content->tenant ||
	    !is_worth_sharing(content, offset, shared_range))
		return error_set(err, EXDEV, "share content");
	int rc = content_punch(content, offset, shared_range->size, err);
	if (rc < 0)
		return rc;
	pins_move(&content->pins, &shared_range->pins);
	content_invalidate_hash(content, offset);
	content->size = MAX(content->size, offset + shared_range->size);
	BUFFER_EACH (struct chunk_extent, extent, &shared_range->extents) {
		struct chunk_extent moved = *extent;
		moved.start = extent->start - shared_range->offset + offset;
		rc = extent_map_put(content->extent_map, moved, err);
		if (rc < 0)
			return rc;
	}
	inherit_hash(content, offset, shared_range);
	return 0;
}
