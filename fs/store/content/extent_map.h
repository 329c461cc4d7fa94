/* extent_map.h - which chunk holds each byte of a file: a blob's lists, opened for editing.
 *
 * Only the spans in use are in memory, and saving writes only those that changed.
 *
 * Ownership: extent_map_open() hands you the map and extent_map_close() ends it; NULL is fine.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/store/content/blob.h"

struct extent_map;

/* Bytes [start, start + size) of the file are those from `skip` on in a chunk. */
struct chunk_extent {
	uint64_t start;
	uint32_t size, skip;
	int64_t chunk;
};

/* Blob 0 is empty. `out_blob` gets the blob's size and hash. */
MUST_CHECK int extent_map_open(struct store *store, int64_t blob, struct object *out_blob,
                               struct extent_map **out_map, struct error *err);
void extent_map_close(struct extent_map *extent_map);

/* The bytes that chunks hold, which is the size less the holes. */
uint64_t extent_map_allocated(const struct extent_map *extent_map);

/* Gives the first extent at or after `offset`, cut to start no earlier. Returns 1, or 0 for none.
 */
MUST_CHECK int extent_map_next(struct extent_map *extent_map, uint64_t offset,
                               struct chunk_extent *out_extent, struct error *err);

/* Puts the extent over whatever was there. After a failure a part of it may be in place. */
MUST_CHECK int extent_map_put(struct extent_map *extent_map, struct chunk_extent extent,
                              struct error *err);

/* Makes a hole of [start, end). After a failure the first part of the range may be a hole. */
MUST_CHECK int extent_map_punch(struct extent_map *extent_map, uint64_t start, uint64_t end,
                                struct error *err);

/* Finds the start of a span that should be cut into chunks anew. With `only_severe`, that is a span
 * with so many extents that its list is costly; without, any span whose chunks are much smaller
 * than they need be. Mark the span afterwards, since one of scattered bytes would be found for
 * ever. */
bool extent_map_find_fragmented(struct extent_map *extent_map, bool only_severe,
                                uint64_t *out_start);
void extent_map_mark_defragmented(struct extent_map *extent_map, uint64_t start);

/* Stages the map as a blob with the tenant, size and hash of `blob`, and sets blob->id. */
MUST_CHECK int extent_map_save(struct extent_map *extent_map, struct object *blob,
                               struct buffer *pins, struct error *err);
