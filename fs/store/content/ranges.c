/* What can be done to content by its layout alone: finding holes, making them, and copying. Each
 * first turns the buffered bytes into chunks, so that the layout is the whole truth. */
#include "fs/base/cleanup.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/internal.h"
#include "fs/store/internal.h"

/* Of one excerpt: a few milliseconds of work. */
#define EXCERPT_BYTES_MAX GIB
enum {
	EXCERPT_PIECES_MAX = 16384
};

/* A piece keeps its whole chunk alive and takes an item in a list, and no quota counts either. So
 * for less than this, or for pieces smaller than this on average, the bytes are better copied. */
#define SHARE_FROM (512 * KIB)
#define PIECES_FROM (2 * KIB)

struct excerpt {
	struct store *store;
	int64_t tenant;
	uint64_t offset, size, allocated;
	struct buffer pieces, pins;
	struct known_hash source; /* if all of the source's is known */
};

int content_seek(struct content *content, uint64_t offset, bool hole, uint64_t *out_offset,
                 struct error *err)
{
	if (offset >= content->size)
		return error_set(err, ENXIO, "seek");
	struct piece piece = { 0 };
	int rc = content_digest(content, true, err)
	                 ?: layout_next(content->layout, offset, &piece, err);
	if (hole && layout_allocated(content->layout) == content->size)
		offset = content->size;
	while (hole && rc > 0 && piece.start == offset) {
		offset += piece.size;
		rc = layout_next(content->layout, offset, &piece, err);
	}
	if (rc < 0 || (!hole && rc == 0))
		return rc ?: error_set(err, ENXIO, "seek");
	*out_offset = hole ? offset : piece.start;
	return 0;
}

int content_punch(struct content *content, uint64_t offset, uint64_t size, struct error *err)
{
	if (offset >= content->size)
		return 0;
	int rc = content_digest(content, true, err);
	content_forget_hash(content, offset);
	return rc ?: layout_punch(content->layout, offset, MIN(offset + size, content->size), err);
}

static int gather(struct content *content, struct excerpt *excerpt, struct error *err)
{
	uint64_t end = excerpt->offset + excerpt->size;
	for (uint64_t at = excerpt->offset; at < end;) {
		if (BUFFER_COUNT(&excerpt->pieces, struct piece) == EXCERPT_PIECES_MAX) {
			excerpt->size = at - excerpt->offset;
			return 0;
		}
		struct piece piece;
		int rc = layout_next(content->layout, at, &piece, err);
		if (rc <= 0 || piece.start >= end)
			return MIN(rc, 0);
		piece.size = (uint32_t)MIN(piece.size, end - piece.start);
		/* What is written to must be whole without the bucket. */
		if (pins_add(content->store->pins, piece.chunk, &excerpt->pins) < 0 ||
		    chunk_is_held(content->store, piece.chunk, NULL) <= 0)
			return error_set(err, EXDEV, "share content");
		if (!buffer_append(&excerpt->pieces, &piece, sizeof(piece)))
			return error_oom(err);
		excerpt->allocated += piece.size;
		at = piece.start + piece.size;
	}
	return 0;
}

int content_excerpt(struct content *content, uint64_t offset, uint64_t size,
                    struct excerpt **out_excerpt, struct error *err)
{
	struct excerpt *excerpt = malloc(sizeof(*excerpt));
	if (!excerpt)
		return error_oom(err);
	uint64_t left = content->size - MIN(offset, content->size);
	*excerpt = (struct excerpt){ content->store, content->tenant, offset,
		                     MIN(MIN(size, left), EXCERPT_BYTES_MAX) };
	if (content_hash_is_known(content))
		excerpt->source = content->known;
	int rc = content_digest(content, true, err) ?: gather(content, excerpt, err);
	if (rc < 0) {
		excerpt_free(excerpt);
		return rc;
	}
	*out_excerpt = excerpt;
	return 0;
}

uint64_t excerpt_size(const struct excerpt *excerpt)
{
	return excerpt->size;
}

size_t excerpt_list_bytes(const struct excerpt *excerpt)
{
	return excerpt->pieces.size;
}

void excerpt_free(struct excerpt *excerpt)
{
	if (!excerpt)
		return;
	pins_release(excerpt->store->pins, &excerpt->pins);
	buffer_free(&excerpt->pieces);
	free(excerpt);
}

/* A file that is copied from its start, in order, ends up with its source's hash. */
static void inherit_hash(struct content *content, uint64_t offset, const struct excerpt *excerpt)
{
	struct known_hash *known = &content->known;
	bool continues =
		offset == 0 || (known->valid && known->matches == offset &&
	                        memcmp(known->sha256, excerpt->source.sha256, SHA256_BYTES) == 0);
	if (excerpt->source.valid && offset == excerpt->offset && continues) {
		*known = excerpt->source;
		known->matches = offset + excerpt->size;
	}
}

/* A copy of all of a settled file becomes that file's own blob. */
static bool is_worth_sharing(const struct content *content, uint64_t offset,
                             const struct excerpt *excerpt)
{
	size_t pieces = BUFFER_COUNT(&excerpt->pieces, struct piece);
	bool whole = excerpt->source.valid && excerpt->size == excerpt->source.size &&
	             offset == 0 && content->size <= excerpt->size;
	return excerpt->allocated >= pieces * PIECES_FROM
	               ? whole || pieces == 0 || excerpt->allocated >= SHARE_FROM
	               : whole && pieces == 1;
}

int content_paste(struct content *content, uint64_t offset, struct excerpt *excerpt,
                  struct error *err)
{
	if (excerpt->tenant != content->tenant || !is_worth_sharing(content, offset, excerpt))
		return error_set(err, EXDEV, "share content");
	int rc = content_punch(content, offset, excerpt->size, err);
	if (rc < 0)
		return rc;
	pins_move(&content->pins, &excerpt->pins);
	content_forget_hash(content, offset);
	content->size = MAX(content->size, offset + excerpt->size);
	BUFFER_EACH (struct piece, piece, &excerpt->pieces) {
		struct piece moved = *piece;
		moved.start = piece->start - excerpt->offset + offset;
		rc = rc ?: layout_put(content->layout, moved, err);
	}
	if (rc == 0)
		inherit_hash(content, offset, excerpt);
	return rc;
}
