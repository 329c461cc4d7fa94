/* compact.h - removing packs that hold garbage, after moving what is live to the newest.
 *
 * A chunk is appended to its new pack, then its row is changed, and only then is the old pack
 * removed. A crash in between leaves a copy that no row points to, which is garbage like any other.
 *
 * Locking: with the collector's turn.
 */
#pragma once

#include "fs/store/upkeep.h"

/* Those above `spared` of which half is garbage or, if `thorough`, a thirty-second. A pack that
 * can't be read is left as it is, and is the error once the others are done. */
MUST_CHECK int compact_packs(struct store *store, int64_t spared, bool thorough,
                             const struct progress *progress, struct error *err);
