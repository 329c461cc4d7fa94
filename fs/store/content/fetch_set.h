/* fetch_set.h - the chunks that one read needs from the bucket.
 *
 * A read that meets a chunk which only the bucket has says so in a haul. Whoever is free to wait
 * then fetches that and reads again. The haul keeps what was fetched, so the read gets on however
 * small the cache is.
 *
 * Ownership: a zeroed haul is empty, and fetch_set_free() makes it so again.
 * Locking:   one thread at a time.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/clock.h"
#include "fs/store/content/bytes.h"
#include "fs/store/store.h"

/* How long a read waits for the bucket. */
#define FETCH_TIMEOUT (8 * SECOND)

struct fetch_item {
	int64_t id;
	bool is_needed;      /* and not just read ahead */
	struct bytes *plain; /* NULL until it has come */
	char pack[40];       /* that it came from, if it was fetched */
};

struct fetch_set {
	struct buffer chunks; /* of struct fetch_item */
};

void fetch_set_free(struct fetch_set *fetch_set);

#define AUTO_FETCH_SET CLEANUP(fetch_set_free)

/* False for no memory. */
bool fetch_set_add(struct fetch_set *fetch_set, int64_t chunk, bool is_needed);

/* A chunk that the store doesn't hold, from the haul or a cache; NULL if it must be fetched. */
struct bytes *fetch_set_lookup(struct store *store, const struct fetch_set *fetch_set,
                               int64_t chunk);

/* Waits, up to a steady deadline, until the needed chunks have come and were checked against their
 * SHA-256. -EHOSTUNREACH if the bucket is at fault, and -EIO if the content is. */
MUST_CHECK int fetch_set_fetch(struct store *store, struct fetch_set *fetch_set, int64_t deadline,
                               struct error *err);

/* Says that something is about to be stored, for which earlier hauls may have to give up their room
 * in the cache. It doesn't wait, and any lock but the room's may be held. */
void store_request_eviction(struct store *store);
