/* rows.h - what jobs.db knows of the bucket. schema.sql explains the tables. Reads see the last
 * commit; the functions that change a row do so at once and durably, and wait.
 *
 * Locking: any thread may call.
 */
#pragma once

#include "fs/bucket/objects.h"
#include "fs/store/batch.h"
#include "fs/store/store.h"

struct remote_status;

/* Where the bucket has a chunk. `chunk` is as it is stored there. */
struct remote_place_row {
	struct object chunk;
	unsigned char sha256[SHA256_BYTES];
	struct pack_name pack;
	uint64_t offset;
};

static inline void remote_place_row_clear(struct remote_place_row *place)
{
	object_clear(&place->chunk);
}

#define AUTO_REMOTE_PLACE CLEANUP(remote_place_row_clear)

/* These three return 1 with a row, and 0 for none. remote_place_row_get() gives a chunk's places,
 * the likeliest first, after `skipped` of them. remote_place_row_reusable() gives a place that may
 * stand in for pushing the chunk, and remote_place_row_find_duplicate() one that may do so for any
 * chunk with the tenant, size and SHA-256 of `like`. */
MUST_CHECK int remote_place_row_get(struct store *store, int64_t chunk, int64_t skipped,
                                    struct remote_place_row *out_place, struct error *err);
MUST_CHECK int remote_place_row_reusable(struct store *store, int64_t chunk,
                                         struct remote_place_row *out_place, struct error *err);
MUST_CHECK int remote_place_row_find_duplicate(struct store *store,
                                               const struct remote_place_row *like,
                                               struct remote_place_row *out_place,
                                               struct error *err);

/* Each of these adds no row if its chunk or its job is gone. */
void remote_place_row_put(struct batch *batch, const struct remote_place_row *place,
                          bool is_proven);
void remote_use_row_put(struct batch *batch, const struct pack_name *pack, int64_t job);
void remote_held_row_put(struct batch *batch, int64_t chunk);

/* Keeps pushes from relying on a pack that is missing or condemned. */
MUST_CHECK int remote_use_rows_mark_doubted(struct store *store, const struct pack_name *pack,
                                            struct error *err);

MUST_CHECK int remote_held_rows_measure(struct store *store, uint64_t *out_bytes,
                                        struct error *err);

/* A job that has a manifest in the bucket, or is about to. */
struct remote_job_row {
	int64_t job; /* 0: it was removed here, and its tombstone hasn't been seen yet */
	struct job_key job_key;
	bool is_own, is_withdrawn;
};

/* Returns 1 with a row, and 0 for none. */
MUST_CHECK int remote_job_row_get(struct store *store, const struct global_job_id *uid,
                                  struct remote_job_row *out_row, struct error *err);

/* Appends a struct remote_job_row for each pushed job whose manifest the listing lacks. */
MUST_CHECK int remote_job_rows_missing(struct store *store, const struct job_listing *listing,
                                       struct buffer *out_rows, struct error *err);

MUST_CHECK int remote_rows_count_waiting(struct store *store, struct remote_status *status,
                                         struct error *err);
