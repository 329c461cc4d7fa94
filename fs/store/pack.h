/* pack.h - the files packs/<n>.db, each a table of stored chunks keyed by their offset.
 *
 * Only the newest pack is appended to. It has a rollback journal, not a WAL, because appending
 * then writes each byte once.
 *
 * Ownership: packs_open() hands you the set and packs_close() ends it; NULL is fine.
 * Locking:   any thread may read, and one may append. A read of the newest pack waits for at
 *            most one append.
 */
#pragma once

#include "fs/base/error.h"
#include "fs/base/list.h"
#include "fs/store/object.h"

struct packs;
struct room;

/* `last_indexed` is the highest pack that jobs.db knows; later ones hold only garbage. */
MUST_CHECK int packs_open(const char *store_path, int64_t last_indexed, struct room *room,
                          struct packs **out_packs, struct error *err);
void packs_close(struct packs *packs);

/* Durably appends a list of `struct staged` chunks, end to end, and says where the first is. */
MUST_CHECK int packs_append(struct packs *packs, const struct list *chunks, int64_t *out_pack,
                            int64_t *out_offset, struct error *err);

/* Reads the chunk as stored, unchecked. */
MUST_CHECK int packs_read(struct packs *packs, const struct object *chunk,
                          struct bytes **out_stored, struct error *err);
