/* pack.h - the files packs/<n>.db, each a table of stored chunks keyed by their offset, and the
 * packer, which writes them.
 *
 * Only the newest pack is appended to. It has a rollback journal, not a WAL, because appending
 * then writes each byte once.
 *
 * Ownership: packs_open() hands you the set and packs_close() ends it; NULL is fine.
 * Locking:   any thread may read, and one may append. A read of the newest pack waits for at
 *            most one append.
 */
#pragma once

#include <inttypes.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "fs/store/content/object.h"
#include "fs/store/store.h"

#define PACK_NAME "%08" PRId64 ".db"

#define PACK_DAMAGED "a pack is damaged, so remove what `jobfs verify` names and try again"

struct packs;
struct capacity;

/* `last_indexed` is the highest pack that jobs.db knows, whose number is never used again. */
MUST_CHECK int packs_open(const char *store_path, int64_t last_indexed, struct capacity *capacity,
                          struct packs **out_packs, struct error *err);
void packs_close(struct packs *packs);

/* Durably appends chunks (struct bytes *) end to end, and says where the first is. */
MUST_CHECK int packs_append(struct packs *packs, const struct buffer *stored, int64_t *out_pack,
                            int64_t *out_offset, struct error *err);

/* If `pack` is the newest, makes the next append start another. Only the appending thread may call.
 */
void packs_end_appending(struct packs *packs, int64_t pack);

/* Reads the chunk as stored, unchecked. */
MUST_CHECK int packs_read(struct packs *packs, const struct object *chunk,
                          struct bytes **out_stored, struct error *err);
void packs_drop_caches(struct packs *packs);

struct pack_file {
	int64_t id, bytes;
};

/* Appends a struct pack_file for each pack. */
MUST_CHECK int packs_list(struct packs *packs, struct buffer *out_files, struct error *err);

/* packs_open_file() and packs_remove() are for a pack that is no longer appended to. The opened
 * file is whole, and needs no journal. */
MUST_CHECK int packs_open_file(struct packs *packs, int64_t pack, int *out_fd, struct error *err);
MUST_CHECK int packs_remove(struct packs *packs, int64_t pack, struct error *err);

/* The packer: the thread that moves large chunks from staging into packs, and the lock under which
 * anyone appends to a pack.
 *
 * Locking:   any thread may call that is free to wait.
 */

struct packer;

MUST_CHECK int packer_start(struct store *store, struct packer **out_packer, struct error *err);

/* Ends the thread and frees the packer. Chunks that no list needs may be left unwritten. NULL is
 * fine. */
void packer_stop(struct packer *packer);

/* Makes the thread ask staging for work. It doesn't wait, and any lock may be held. */
void packer_wake(struct packer *packer);

/* As packs_append(). It takes turns with the thread, so that collection keeps up with a writer. */
MUST_CHECK int packer_append(struct packer *packer, const struct buffer *stored, int64_t *out_pack,
                             int64_t *out_offset, struct error *err);

/* Ends appending to the pack. Afterwards it never changes, and staging knows of all that is in it.
 */
void packer_close_pack(struct packer *packer, int64_t pack);
