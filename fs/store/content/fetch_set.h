/* fetch_set.h - the chunks that one read needs from the bucket.
 *
 * A read that meets a chunk which only the bucket has says so in a haul. Whoever is free to wait
 * then fetches that and reads again. The haul keeps what was fetched, so the read gets on however
 * small the cache is.
 *
 * Ownership: a zeroed haul is empty, and haul_free() makes it so again.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/clock.h"
#include "fs/store/content/bytes.h"
#include "fs/store/store.h"

/* How long a read waits for the bucket. */
#define HAUL_PATIENCE (8 * SECOND)

struct hauled {
	int64_t id;
	bool is_needed;      /* and not just read ahead */
	struct bytes *plain; /* NULL until it has come */
	char pack[40];       /* that it came from, if it was fetched */
};

struct haul {
	struct buffer chunks; /* of struct hauled */
};

void haul_free(struct haul *haul);

#define AUTO_HAUL CLEANUP(haul_free)

/* False for no memory. */
bool haul_add(struct haul *haul, int64_t chunk, bool is_needed);

/* A chunk that the store doesn't hold, from the haul or a cache; NULL if it must be fetched. */
struct bytes *haul_recall(struct store *store, const struct haul *haul, int64_t chunk);

/* Waits, up to a steady deadline, until the needed chunks have come and were checked against their
 * SHA-256. -EHOSTUNREACH if the bucket is at fault, and -EIO if the content is. */
MUST_CHECK int haul_fetch(struct store *store, struct haul *haul, int64_t deadline,
                          struct error *err);

/* Says that something is about to be stored, for which earlier hauls may have to give up their room
 * in the cache. It doesn't wait, and any lock but the room's may be held. */
void haul_note_demand(struct store *store);
