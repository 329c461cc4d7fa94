/* chunk.h - cutting content into chunks, storing each once, and reading it back checked.
 *
 * Locking:   any thread may call. Ids that are read must be safe from the reaper (see the
 *            invariants in fs/store/internal.h).
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/macros.h"
#include "fs/store/content/object.h"
#include "fs/store/db.h"
#include "fs/store/store.h"

struct chunk_cache;

/* Makes the cache of decoded chunks. Returns NULL for no memory. */
struct chunk_cache *chunk_cache_new(void);
void chunk_cache_clear(struct chunk_cache *cache);
void chunk_cache_free(struct chunk_cache *cache);

/* Finds the tenant's chunk with exactly these bytes, or stages a new one, and pins it. */
MUST_CHECK int chunk_put(struct store *store, int64_t tenant, const void *data, size_t size,
                         struct buffer *pins, int64_t *out_id, struct error *err);

/* Gives a chunk's plain bytes, through the cache. -ENODATA if only the bucket has them, and -EIO
 * for damage. */
MUST_CHECK int chunk_get(struct store *store, int64_t id, struct bytes **out_plain,
                         struct error *err);

/* As chunk_get(), but neither reads nor fills the cache. */
MUST_CHECK int chunk_load(struct store *store, int64_t id, struct bytes **out_plain,
                          struct error *err);

/* As chunk_load(), and also fills `chunk` with the row and the stored bytes, for the caller to
 * clear. */
MUST_CHECK int chunk_load_stored(struct store *store, int64_t id, struct object *chunk,
                                 struct bytes **out_plain, struct error *err);

/* chunk_describe() gives a chunk's row without its bytes. chunk_is_local() returns 1 if this store
 * has the bytes, and 0 if not. */
MUST_CHECK int chunk_describe(struct store *store, int64_t id, struct object *out_chunk,
                              struct error *err);
MUST_CHECK int chunk_is_local(struct store *store, int64_t id, struct error *err);

/* chunk_is_local() as an SQL condition on the chunk row `c`. */
#define CHUNK_IS_LOCAL "(c.pack IS NOT NULL OR EXISTS (SELECT 1 FROM inline_chunk WHERE id = c.id))"

/* chunk_encode() sets a chunk's `data`, `codec` and `stored_size` from plain bytes. chunk_decode()
 * reverses that, and checks the result against the chunk's hash. */
MUST_CHECK int chunk_encode(struct store *store, struct object *chunk, const void *data,
                            struct error *err);
MUST_CHECK int chunk_decode(struct store *store, const struct object *chunk,
                            struct bytes **out_plain, struct error *err);

/* Direct use of the cache. chunk_cache_get() returns a reference, or NULL. */
struct bytes *chunk_cache_get(struct store *store, int64_t id);
void chunk_cache_put(struct store *store, int64_t id, struct bytes *plain);

/* Writes a staged chunk's rows. */
MUST_CHECK int chunk_insert(struct db *writer, const struct object *chunk, struct error *err);

/* Where content is cut into chunks.
 *
 * A cut depends only on the 64 bytes before it, so an insertion moves no cut but its own
 * neighbours'. Changing these rules keeps stores readable, but new content would share nothing
 * with old.
 */

/* The mean size of a chunk is 128 KiB. */
#define CHUNK_MIN (64 * KIB)
#define CHUNK_MAX (384 * KIB)

/* Returns the size of the first chunk. If `size` is below CHUNK_MAX, more bytes could move the cut.
 */
size_t chunker_cut(const unsigned char *data, size_t size);
