/* blob.h - lists: the rows that say which chunks make up a file.
 *
 * A list of depth 0 holds the extents of one span. A list of depth 1 holds such lists, one for
 * each span that has any. A blob is a list that stands for a whole file. Lists never change.
 *
 * Locking: any thread may call. Ids that are read must be safe from the reaper (see the invariants
 * in fs/store/internal.h).
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/content/object.h"
#include "fs/store/db.h"
#include "fs/store/gc/ref_deltas.h"
#include "fs/store/store.h"

#define SPAN_BYTES (4 * MIB)

/* Items are in order and don't overlap. What none covers reads as zeros.
 *
 *            at depth 0, an extent             at depth 1
 *   start    offset in the span                number of the span
 *   size     bytes covered                     bytes that its extents cover
 *   id       the chunk                         its list
 *   skip     where in the chunk it starts      0
 */
struct list_item {
	uint32_t start, size, skip;
	int64_t id;
};

/* Stages a list with the tenant, depth, size and hash of `list`, pins it, and sets list->id. */
MUST_CHECK int list_put(struct store *store, struct object *list, const struct buffer *items,
                        struct buffer *pins, struct error *err);

/* Gives the list's depth, size and hash, and appends its items. */
MUST_CHECK int list_get(struct store *store, int64_t id, struct object *out_list,
                        struct buffer *out_items, struct error *err);

/* Appends the items of a committed list, and returns its depth. */
MUST_CHECK int list_read_items(struct db *db, int64_t id, struct buffer *out_items,
                               struct error *err);

/* Finds and pins the tenant's blob with the hash and size of `like`. Returns its id, or 0. */
int64_t blob_find(struct store *store, const struct object *like, struct buffer *pins);

/* These three insert or delete a list's row, and record its references in `ref_deltas`. */
MUST_CHECK int list_insert(struct db *writer, const struct object *list,
                           struct ref_deltas *ref_deltas, struct error *err);
MUST_CHECK int list_insert_items(struct db *writer, const struct object *list,
                                 const struct buffer *items, struct ref_deltas *ref_deltas,
                                 struct error *err);
MUST_CHECK int list_delete(struct db *writer, int64_t id, struct ref_deltas *ref_deltas,
                           struct error *err);
