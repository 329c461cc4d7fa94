/* Reading content, of which some may be only in the bucket. */
#include <inttypes.h>

#include "fs/store/content/chunk.h"
#include "fs/store/content/internal.h"

/* The kernel's reads of one stream pass each other by less than this. */
#define RUN_SLACK MIB
#define AHEAD_MAX (4 * MIB)
enum {
	AHEAD_PIECES_MAX = 256
};

void content_set_streaming(struct content *content)
{
	content->is_streamed = true;
}

void content_set_local_only(struct content *content)
{
	content->is_local_only = true;
}

/* -EAGAIN if it must be fetched. */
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

static int read_piece(struct content *content, const struct fetch_set *fetch_set,
                      const struct chunk_extent *piece, void *out, size_t size, struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	int rc = get_chunk(content, fetch_set, piece->chunk, &plain, err);
	if (rc < 0 || !plain)
		return rc;
	if ((uint64_t)piece->skip + size > plain->size)
		return error_msg(err, EIO, "the store is damaged: chunk %" PRId64 " is too short",
		                 piece->chunk);
	memcpy(out, plain->data + piece->skip, size);
	return 0;
}

static bool continues_run(const struct content *content, uint64_t offset)
{
	return offset + RUN_SLACK >= content->run_end && offset <= content->run_end + RUN_SLACK;
}

/* It reads as far ahead as the run has come, so at most half of what is fetched goes unread. */
static int plan_haul(struct content *content, uint64_t from, uint64_t end,
                     struct fetch_set *fetch_set, struct error *err)
{
	uint64_t ahead = continues_run(content, from) ? MIN(content->run_bytes, AHEAD_MAX) : 0;
	struct chunk_extent piece;
	int rc = 0;
	for (size_t pieces = 0;
	     pieces < AHEAD_PIECES_MAX &&
	     (rc = extent_map_next(content->extent_map, from, &piece, err)) > 0 &&
	     piece.start < end + ahead;
	     from = piece.start + piece.size) {
		if (!fetch_set_add(fetch_set, piece.chunk, piece.start < end))
			return error_oom(err);
		pieces += piece.start >= end;
	}
	return rc < 0 ? rc : -EAGAIN;
}

int content_read_local(struct content *content, uint64_t offset, void *out, size_t size,
                       struct fetch_set *fetch_set, struct error *err)
{
	size = offset < content->size ? MIN(size, content->size - offset) : 0;
	for (uint64_t at = offset, end = offset + size; at < end;) {
		struct chunk_extent piece = { .start = end };
		int rc = extent_map_next(content->extent_map, at, &piece, err);
		if (rc < 0)
			return rc;
		uint64_t hole_end = MIN(piece.start, end),
			 piece_end = MIN(piece.start + piece.size, end);
		memset((char *)out + (at - offset), 0, hole_end - at);
		if (hole_end < end)
			rc = read_piece(content, fetch_set, &piece,
			                (char *)out + (hole_end - offset), piece_end - hole_end,
			                err);
		if (rc < 0)
			return rc == -EAGAIN ? plan_haul(content, hole_end, end, fetch_set, err)
			                     : rc;
		at = piece_end;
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
	int rc;
	while ((rc = content_read_local(content, offset, out, size, &fetch_set, err)) == -EAGAIN &&
	       (rc = fetch_set_fetch(content->store, &fetch_set, clock_steady() + FETCH_TIMEOUT,
	                             err)) == 0)
		;
	return rc;
}
