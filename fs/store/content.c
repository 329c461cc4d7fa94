#include "fs/store/content.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "fs/base/cleanup.h"
#include "fs/store/chunk.h"
#include "fs/store/chunker.h"
#include "fs/store/dirty.h"
#include "fs/store/internal.h"
#include "fs/store/layout.h"
#include "fs/store/room.h"

/* A file's buffer is digested from this size, and emptied if scattered writes keep it this full. */
#define DIGEST_FROM MIB
#define RANGES_MAX 1024
/* Hashed in one step. */
#define SETTLE_STEP (8 * MIB)
/* Tidying fills holes below this size with zeros, or a span could stay shattered. */
#define HOLE_MIN (4 * KIB)

struct content {
	struct store *store;
	int64_t tenant;
	uint64_t size;
	struct layout *layout;
	struct dirty dirty; /* newer than the layout */
	size_t promised;    /* the dirty bytes that the room knows of */
	struct buffer pins; /* of all that was put since the last seal */

	EVP_MD_CTX *sha256; /* has seen the first `hashed` bytes; NULL until needed */
	uint64_t hashed;
};

static void update_room(struct content *content)
{
	room_add_promised(content->store->room,
	                  (int64_t)content->dirty.bytes - (int64_t)content->promised);
	content->promised = content->dirty.bytes;
}

static void forget_hash_from(struct content *content, uint64_t offset)
{
	if (offset < content->hashed) {
		EVP_MD_CTX_free(TAKE(content->sha256));
		content->hashed = 0;
	}
}

static int hash_more(struct content *content, const void *data, size_t size, struct error *err)
{
	if (!content->sha256) {
		content->sha256 = EVP_MD_CTX_new();
		if (!content->sha256 || !EVP_DigestInit(content->sha256, EVP_sha256())) {
			EVP_MD_CTX_free(TAKE(content->sha256));
			return error_oom(err);
		}
	}
	EVP_DigestUpdate(content->sha256, data, size);
	content->hashed += size;
	return 0;
}

/* Leaves the running state as it is, so that an append needn't start again. */
static int finish_hash(struct content *content, unsigned char *out_hash, struct error *err)
{
	int rc = hash_more(content, "", 0, err);
	if (rc < 0)
		return rc;
	EVP_MD_CTX *copy = EVP_MD_CTX_new();
	bool done = copy && EVP_MD_CTX_copy_ex(copy, content->sha256) &&
	            EVP_DigestFinal_ex(copy, out_hash, NULL);
	EVP_MD_CTX_free(copy);
	return done ? 0 : error_oom(err);
}

int content_open(struct store *store, int64_t tenant, int64_t blob, struct content **out_content,
                 struct error *err)
{
	AUTO_FREE struct content *content = calloc(1, sizeof(*content));
	if (!content)
		return error_oom(err);
	struct object found;
	int rc = layout_open(store, blob, &found, &content->layout, err);
	if (rc < 0)
		return rc;
	content->store = store;
	content->tenant = tenant;
	content->size = found.size;
	*out_content = TAKE(content);
	return 0;
}

void content_close(struct content *content)
{
	if (!content)
		return;
	dirty_truncate(&content->dirty, 0);
	update_room(content);
	layout_close(content->layout);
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
	return MIN(content->size, layout_allocated(content->layout) + content->dirty.bytes);
}

size_t content_buffered(const struct content *content)
{
	return content->dirty.bytes;
}

static int read_piece(struct store *store, const struct piece *piece, void *out, size_t size,
                      struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	int rc = chunk_get(store, piece->chunk, &plain, err);
	if (rc < 0)
		return rc;
	if ((uint64_t)piece->skip + size > plain->size)
		return error_say(err, EIO, "the store is damaged: chunk %" PRId64 " is too short",
		                 piece->chunk);
	if (out)
		memcpy(out, plain->data + piece->skip, size);
	return 0;
}

int content_read(struct content *content, uint64_t offset, void *out, size_t size,
                 struct error *err)
{
	size = offset < content->size ? MIN(size, content->size - offset) : 0;
	for (uint64_t at = offset, end = offset + size; at < end;) {
		struct piece piece = { .start = end };
		int rc = layout_next(content->layout, at, &piece, err);
		if (rc < 0)
			return rc;
		uint64_t hole_end = MIN(piece.start, end),
			 piece_end = MIN(piece.start + piece.size, end);
		memset((char *)out + (at - offset), 0, hole_end - at);
		if (hole_end < end)
			rc = read_piece(content->store, &piece, (char *)out + (hole_end - offset),
			                piece_end - hole_end, err);
		if (rc < 0)
			return rc;
		at = piece_end;
	}
	dirty_overlay(&content->dirty, offset, out, size);
	return (int)size;
}

int content_write(struct content *content, uint64_t offset, const void *data, size_t size,
                  struct error *err)
{
	if (size == 0)
		return 0;
	if (!dirty_write(&content->dirty, offset, data, size))
		return error_oom(err);
	update_room(content);
	forget_hash_from(content, offset);
	content->size = MAX(content->size, offset + size);
	return 0;
}

int content_truncate(struct content *content, uint64_t size, struct error *err)
{
	int rc = size < content->size ? layout_truncate(content->layout, size, err) : 0;
	if (rc < 0)
		return rc;
	dirty_truncate(&content->dirty, size);
	update_room(content);
	forget_hash_from(content, size);
	content->size = size;
	return 0;
}

static int store_chunk(struct content *content, uint64_t offset, const void *data, size_t size,
                       struct error *err)
{
	struct piece piece = { .start = offset, .size = (uint32_t)size };
	int rc = chunk_put(content->store, content->tenant, data, size, &content->pins,
	                   &piece.chunk, err);
	if (rc == 0)
		rc = layout_put(content->layout, piece, err);
	if (rc == 0 && offset == content->hashed)
		rc = hash_more(content, data, size, err);
	return rc;
}

/* Cuts chunks from each range for as long as it has `least` bytes. */
static int cut_ranges(struct content *content, size_t least, struct error *err)
{
	int rc = 0;
	for (size_t at = 0; rc == 0 && at < dirty_count(&content->dirty);) {
		const struct range *range = dirty_range(&content->dirty, at);
		size_t done = 0;
		while (rc == 0 && range->bytes.size - done >= least) {
			const unsigned char *data = (unsigned char *)range->bytes.data + done;
			size_t size = chunker_cut(data, range->bytes.size - done);
			rc = store_chunk(content, range->start + done, data, size, err);
			if (rc == 0)
				done += size;
		}
		at += dirty_consume(&content->dirty, at, done);
	}
	update_room(content);
	return rc;
}

/* The run of pieces that starts at or after *offset, up to a real hole or `limit`. */
static int find_run(struct content *content, uint64_t *offset, uint64_t limit, uint64_t *out_end,
                    struct error *err)
{
	struct piece piece;
	int rc = layout_next(content->layout, *offset, &piece, err);
	if (rc <= 0 || piece.start >= limit)
		return MIN(rc, 0);
	*offset = piece.start;
	do {
		*out_end = piece.start + piece.size;
		rc = layout_next(content->layout, *out_end, &piece, err);
	} while (rc > 0 && piece.start < MIN(limit, *out_end + HOLE_MIN));
	return rc < 0 ? rc : 1;
}

/* Writes a span's own bytes over it, so that they are cut as if they had come in order. */
static int tidy_span(struct content *content, uint64_t start, struct error *err)
{
	uint64_t offset = start, end = 0;
	int rc;
	while ((rc = find_run(content, &offset, start + SPAN_BYTES, &end, err)) > 0) {
		AUTO_FREE void *bytes = malloc(end - offset);
		rc = bytes ? content_read(content, offset, bytes, end - offset, err)
		           : error_oom(err);
		if (rc < 0)
			break;
		if (!dirty_write(&content->dirty, offset, bytes, end - offset))
			return error_oom(err);
		offset = end;
	}
	if (rc == 0)
		rc = cut_ranges(content, 1, err);
	layout_tidied(content->layout, start);
	return rc;
}

bool content_wants_digest(const struct content *content)
{
	return content->dirty.bytes >= DIGEST_FROM || dirty_count(&content->dirty) >= RANGES_MAX;
}

int content_digest(struct content *content, bool all, struct error *err)
{
	int rc = all ? 0 : cut_ranges(content, CHUNK_MAX, err);
	if (rc == 0 && (all || content_wants_digest(content)))
		rc = cut_ranges(content, 1, err);
	for (uint64_t start; rc == 0 && layout_find_untidy(content->layout, true, &start);)
		rc = tidy_span(content, start, err);
	return rc;
}

static int hash_some(struct content *content, struct error *err)
{
	size_t block_size = MIN(content->size - content->hashed, 256 * KIB);
	AUTO_FREE void *block = malloc(block_size);
	if (!block)
		return error_oom(err);
	uint64_t end = MIN(content->size, content->hashed + SETTLE_STEP);
	int rc = 0;
	while (rc == 0 && content->hashed < end) {
		rc = content_read(content, content->hashed, block, block_size, err);
		if (rc > 0)
			rc = hash_more(content, block, (size_t)rc, err);
	}
	return rc;
}

static bool is_settled(struct content *content)
{
	return content->hashed == content->size &&
	       !layout_find_untidy(content->layout, false, &(uint64_t){ 0 });
}

int content_settle_some(struct content *content, struct error *err)
{
	uint64_t start;
	int rc = content_digest(content, true, err);
	if (rc < 0)
		return rc;
	if (layout_find_untidy(content->layout, false, &start)) {
		/* Tidying is optional, and needs room until the old chunks are collected. */
		if (store_admit(content->store, SPAN_BYTES, NULL) == 0)
			rc = tidy_span(content, start, err);
		else
			layout_tidied(content->layout, start);
	} else if (content->hashed < content->size) {
		rc = hash_some(content, err);
	}
	return rc < 0 ? rc : !is_settled(content);
}

/* Our own chunks were just compared or hashed. Any other chunk of the twin must be read before we
 * give up good bytes for it. */
static bool is_sound(struct content *content, struct layout *twin)
{
	struct piece theirs, ours;
	int rc;
	for (uint64_t at = 0; (rc = layout_next(twin, at, &theirs, NULL)) > 0;
	     at = theirs.start + theirs.size) {
		bool shared = layout_next(content->layout, theirs.start, &ours, NULL) > 0 &&
		              ours.chunk == theirs.chunk;
		if (!shared && read_piece(content->store, &theirs, NULL, theirs.size, NULL) < 0)
			return false;
	}
	return rc == 0;
}

/* Holes must match too, or a file could gain or lose them by being equal to another. */
static bool adopt_twin(struct content *content, struct object *blob)
{
	int64_t id = blob_find(content->store, blob, &content->pins);
	struct layout *twin = NULL;
	struct object found;
	if (!id || layout_open(content->store, id, &found, &twin, NULL) < 0)
		return false;
	if (layout_allocated(twin) != layout_allocated(content->layout) ||
	    !is_sound(content, twin)) {
		layout_close(twin);
		return false;
	}
	layout_close(content->layout);
	content->layout = twin;
	blob->id = id;
	return true;
}

int content_seal(struct content *content, bool final, struct sealed *out_sealed, struct error *err)
{
	int rc = content_digest(content, true, err);
	struct object blob = {
		.kind = OBJECT_LIST,
		.tenant = content->tenant,
		.size = content->size,
		.hashed = final && is_settled(content),
	};
	if (rc == 0 && blob.hashed)
		rc = finish_hash(content, blob.hash, err);
	if (rc == 0 && !(blob.hashed && adopt_twin(content, &blob)))
		rc = layout_save(content->layout, &blob, &content->pins, err);
	if (rc < 0)
		return rc;
	*out_sealed = (struct sealed){ blob.id, blob.hashed, content->pins };
	content->pins = (struct buffer){ 0 };
	return 0;
}
