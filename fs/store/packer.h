/* packer.h - the thread that moves large chunks from staging into packs, and the turn to append.
 *
 * Locking: any thread may call that is free to wait.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/store/store.h"

struct packer;

MUST_CHECK int packer_start(struct store *store, struct packer **out_packer, struct error *err);

/* Chunks that no list needs may be left unwritten. NULL is fine. */
void packer_stop(struct packer *packer);

/* As packs_append(). It takes turns with the thread, so that collection keeps up with a writer. */
MUST_CHECK int packer_append(struct packer *packer, const struct buffer *stored, int64_t *out_pack,
                             int64_t *out_offset, struct error *err);

/* Afterwards the pack never changes, and staging knows of all that is in it. */
void packer_close_pack(struct packer *packer, int64_t pack);
