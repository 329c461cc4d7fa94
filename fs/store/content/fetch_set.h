/* fetch_set.h - the chunks that one read needs from the bucket, and the interface that fetches
 * them.
 *
 * A read that meets a chunk which only the bucket has adds it to a fetch set. A caller that is free
 * to wait then fetches the set and reads again. The set keeps what was fetched, so the read makes
 * progress however small the caches are.
 *
 * The store knows the bucket only as a struct fetcher, which fs/bucket implements.
 *
 * Ownership: a zeroed set is empty, and fetch_set_free() makes it so again.
 * Locking:   one thread at a time for each set. Any thread may call the fetcher.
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
	bool is_needed;      /* false if it is only read ahead */
	struct bytes *plain; /* NULL until it is fetched */
	char pack[40];       /* the bucket's pack that it was fetched from, if any */
};

struct fetch_set {
	struct buffer chunks; /* of struct fetch_item */
};

void fetch_set_free(struct fetch_set *fetch_set);

#define AUTO_FETCH_SET CLEANUP(fetch_set_free)

/* Adds a chunk unless the set has it. Returns false for no memory. */
bool fetch_set_add(struct fetch_set *fetch_set, int64_t chunk, bool is_needed);

static inline bool fetch_item_is_missing(const struct fetch_item *item)
{
	return item->is_needed && !item->plain;
}

/* Both return NULL if the set has no such item. */
struct fetch_item *fetch_set_find(const struct fetch_set *fetch_set, int64_t chunk);
const struct fetch_item *fetch_set_first_missing(const struct fetch_set *fetch_set);

/* Looks for a chunk that isn't local in the set and then in the caches. Returns a reference to its
 * bytes, or NULL if it must be fetched. */
struct bytes *fetch_set_lookup(struct store *store, const struct fetch_set *fetch_set,
                               int64_t chunk);

/* Waits, up to a steady deadline, until the needed chunks have come and were checked against their
 * SHA-256. -EHOSTUNREACH if the bucket is at fault, and -EIO if the content is. */
MUST_CHECK int fetch_set_fetch(struct store *store, struct fetch_set *fetch_set, int64_t deadline,
                               struct error *err);

/* The source of the chunks that aren't local. */
struct fetcher {
	void *context;

	/* Returns a reference to a chunk's bytes from the fetcher's own cache, or NULL. */
	struct bytes *(*lookup)(void *context, int64_t chunk);

	/* Given a set with a missing item, fetches some items or waits while another thread does.
	 * The store calls again until none is missing. */
	int (*fetch)(void *context, struct fetch_set *fetch_set, int64_t deadline,
	             struct error *err);

	/* Says that something is about to be stored, for which cached chunks may have to make room.
	 * It mustn't wait, and any lock but the capacity's may be held. */
	void (*request_eviction)(void *context);
};

/* The store borrows the fetcher; NULL removes it. Call it while nothing reads or writes content. */
void store_set_fetcher(struct store *store, const struct fetcher *fetcher);

#define error_no_remote(err)                                                                       \
	error_msg(err, EIO, "its content is only in a bucket, and the setting 'remote' is gone")
