/* Reading content, of which some may be only in the bucket. */
#include <inttypes.h>

#include "fs/store/content/chunk.h"
#include "fs/store/content/internal.h"

/* The kernel's reads of one stream pass each other by less than this. */
#define RUN_SLACK MIB
#define AHEAD_MAX (4 * MIB)
enum {
	AHEAD_EXTENTS_MAX = 256
};

void content_set_streaming(struct content *content)
{
	content->is_streamed = true;
}

void content_set_local_only(struct content *content)
{
	content->is_local_only = true;
}

/* Returns -EAGAIN if the chunk must be fetched. */
static int get_chunk(struct content *content, const struct fetch_set *fetch_set, int64_t id,
                     struct bytes **out_plain, struct error *err)
{
	if (content->held && content->held_id == id) {
		*out_plain = bytes_ref(content->held);
		return 0;
	}
	bytes_drop(&content->held);
	int rc = content->is_streamed ? chunk_load(content->store, id, out_plain, err)
	                              : chunk_get(content->store, id, out_plain, err);
	if (rc == -ENODATA && !content->is_local_only)
		rc = (*out_plain = fetch_set_lookup(content->store, fetch_set, id)) ? 0 : -EAGAIN;
	if (rc == 0 && content->is_streamed) {
		content->held = bytes_ref(*out_plain);
		content->held_id = id;
	}
	return rc;
}

static int read_extent(struct content *content, const struct fetch_set *fetch_set,
                       const struct chunk_extent *extent, void *out, size_t size, struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	int rc = get_chunk(content, fetch_set, extent->chunk, &plain, err);
	if (rc < 0 || !plain)
		return rc;
	if ((uint64_t)extent->skip + size > plain->size)
		return error_msg(err, EIO, "the store is damaged: chunk %" PRId64 " is too short",
		                 extent->chunk);
	memcpy(out, plain->data + extent->skip, size);
	return 0;
}

static bool continues_run(const struct content *content, uint64_t offset)
{
	return offset + RUN_SLACK >= content->run_end && offset <= content->run_end + RUN_SLACK;
}

/* Adds the chunks of [from, end) to the fetch set, and returns -EAGAIN. It reads as far ahead as
 * the run has come, so at most half of what is fetched goes unread. */
static int plan_fetch(struct content *content, uint64_t from, uint64_t end,
                      struct fetch_set *fetch_set, struct error *err)
{
	uint64_t ahead = continues_run(content, from) ? MIN(content->run_bytes, AHEAD_MAX) : 0;
	struct chunk_extent extent;
	int rc = 0;
	for (size_t extents = 0;
	     extents < AHEAD_EXTENTS_MAX &&
	     (rc = extent_map_next(content->extent_map, from, &extent, err)) > 0 &&
	     extent.start < end + ahead;
	     from = extent.start + extent.size) {
		if (!fetch_set_add(fetch_set, extent.chunk, extent.start < end))
			return error_oom(err);
		extents += extent.start >= end;
	}
	return rc < 0 ? rc : -EAGAIN;
}

int content_read_local(struct content *content, uint64_t offset, void *out, size_t size,
                       struct fetch_set *fetch_set, struct error *err)
{
	size = offset < content->size ? MIN(size, content->size - offset) : 0;
	for (uint64_t at = offset, end = offset + size; at < end;) {
		struct chunk_extent extent = { .start = end };
		int rc = extent_map_next(content->extent_map, at, &extent, err);
		if (rc < 0)
			return rc;
		uint64_t hole_end = MIN(extent.start, end),
			 extent_end = MIN(extent.start + extent.size, end);
		memset((char *)out + (at - offset), 0, hole_end - at);
		if (hole_end < end)
			rc = read_extent(content, fetch_set, &extent,
			                 (char *)out + (hole_end - offset), extent_end - hole_end,
			                 err);
		if (rc == -EAGAIN)
			return plan_fetch(content, hole_end, end, fetch_set, err);
		if (rc < 0)
			return rc;
		at = extent_end;
	}
	dirty_overlay(&content->dirty, offset, out, size);
	content->run_bytes = size + (continues_run(content, offset) ? content->run_bytes : 0);
	content->run_end = offset + size;
	return (int)size;
}

int content_read(struct content *content, uint64_t offset, void *out, size_t size,
                 struct error *err)
{
	AUTO_FETCH_SET struct fetch_set fetch_set = { 0 };
	for (;;) {
		int rc = content_read_local(content, offset, out, size, &fetch_set, err);
		if (rc != -EAGAIN)
			return rc;
		rc = fetch_set_fetch(content->store, &fetch_set, clock_steady() + FETCH_TIMEOUT,
		                     err);
		if (rc < 0)
			return rc;
	}
}
