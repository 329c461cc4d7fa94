/* packer.h - the thread that moves large chunks from staging into packs. */
#pragma once

#include "fs/store/store.h"

struct packer;

MUST_CHECK int packer_start(struct store *store, struct packer **out_packer, struct error *err);

/* Chunks that no list needs may be left unwritten. NULL is fine. */
void packer_stop(struct packer *packer);
