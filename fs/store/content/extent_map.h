/* extent_map.h - which chunk holds each byte of a file: a blob's lists, opened for editing.
 *
 * Only the spans in use are in memory, and saving writes only those that changed.
 *
 * Ownership: layout_open() hands you the layout and layout_close() ends it; NULL is fine.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/store/content/blob.h"

struct layout;

/* Bytes [start, start + size) of the file are those from `skip` on in a chunk. */
struct piece {
	uint64_t start;
	uint32_t size, skip;
	int64_t chunk;
};

/* Blob 0 is empty. `out_blob` gets the blob's size and hash. */
MUST_CHECK int layout_open(struct store *store, int64_t blob, struct object *out_blob,
                           struct layout **out_layout, struct error *err);
void layout_close(struct layout *layout);

/* The bytes that chunks hold, which is the size less the holes. */
uint64_t layout_allocated(const struct layout *layout);

/* The first piece at or after `offset`, cut to start no earlier. Returns 1, or 0 for none. */
MUST_CHECK int layout_next(struct layout *layout, uint64_t offset, struct piece *out_piece,
                           struct error *err);

/* Covers whatever was there. After a failure a part of the piece may be in place. */
MUST_CHECK int layout_put(struct layout *layout, struct piece piece, struct error *err);

/* Makes a hole of [start, end). After a failure its first part may be one. */
MUST_CHECK int layout_punch(struct layout *layout, uint64_t start, uint64_t end, struct error *err);

/* Finds the start of a span that should be cut into chunks anew: one that is `shattered` into so
 * many extents that its list is costly, or else any whose chunks are much smaller than they need
 * be. Say when that is done, since a span of scattered bytes would be found for ever. */
bool layout_find_untidy(struct layout *layout, bool shattered, uint64_t *out_start);
void layout_tidied(struct layout *layout, uint64_t start);

/* Stages the layout as a blob with the tenant, size and hash of `blob`, and sets blob->id. */
MUST_CHECK int layout_save(struct layout *layout, struct object *blob, struct buffer *pins,
                           struct error *err);
