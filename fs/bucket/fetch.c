/* Fetching chunks from the bucket. Chunks that lie side by side take one request, and each is
 * fetched only once however many readers want it. */
#include <inttypes.h>
#include <openssl/sha.h>

#include "fs/base/cleanup.h"
#include "fs/bucket/internal.h"
#include "fs/bucket/periodic_task.h"
#include "fs/store/content/chunk.h"

/* Fetching a gap of this many unwanted bytes is quicker than a second request. */
#define GAP_MAX (32 * KIB)
#define RANGE_MIN (256 * KIB)
#define RANGE_MAX (16 * MIB)

/* The chunks that one thread is fetching. */
struct inflight_fetch {
	struct list link;
	struct buffer ids; /* of int64_t */
};

struct chunk_fetch {
	struct remote *remote;
	struct fetch_set *fetch_set;
	int64_t deadline;
	struct buffer places;     /* of struct remote_place_row, by pack and offset */
	struct error first_error; /* of a needed chunk; code 0 for none */
};

struct bytes *fetch_from_cache(void *context, int64_t chunk)
{
	struct remote *remote = context;
	struct bytes *plain = NULL;
	AUTO_REMOTE_PLACE struct remote_place_row place = { 0 };
	if (remote_place_row_get(remote->store, chunk, 0, &place, NULL) > 0 &&
	    fetch_cache_get(remote->cache, &place) &&
	    chunk_decode(remote->store, &place.chunk, &plain, NULL) == 0)
		chunk_cache_put(remote->store, chunk, plain);
	return plain;
}

static void free_places(struct buffer *places)
{
	BUFFER_EACH (struct remote_place_row, place, places)
		remote_place_row_clear(place);
	buffer_free(places);
}

static int compare_places(const void *one, const void *other)
{
	const struct remote_place_row *a = one, *b = other;
	int order = pack_name_compare(&a->pack, &b->pack);
	return order ?: (a->offset > b->offset) - (a->offset < b->offset);
}

/* Only a needed chunk is looked for in a second place. */
static int find_places(struct chunk_fetch *fetch, const struct buffer *ids, int64_t skipped,
                       struct error *err)
{
	free_places(&fetch->places);
	BUFFER_EACH (int64_t, id, ids) {
		const struct fetch_item *chunk = fetch_set_find(fetch->fetch_set, *id);
		struct remote_place_row place;
		if (skipped > 0 && !fetch_item_is_missing(chunk))
			continue;
		int rc = remote_place_row_get(fetch->remote->store, *id, skipped, &place, err);
		if (rc < 0)
			return rc;
		if (rc > 0 && !buffer_append(&fetch->places, &place, sizeof(place)))
			return error_oom(err);
	}
	BUFFER_SORT(&fetch->places, struct remote_place_row, compare_places);
	return 0;
}

static void record_error(struct chunk_fetch *fetch, const struct remote_place_row *place,
                         const struct error *why)
{
	if (!fetch->first_error.code &&
	    fetch_set_find(fetch->fetch_set, place->chunk.id)->is_needed)
		fetch->first_error = *why;
}

static int decode_chunk(struct chunk_fetch *fetch, struct remote_place_row *place,
                        const void *stored, struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	unsigned char hash[SHA256_BYTES];
	place->chunk.data = bytes_new(stored, place->chunk.stored_size);
	if (!place->chunk.data)
		return error_oom(err);
	int rc = chunk_decode(fetch->remote->store, &place->chunk, &plain, err);
	if (rc == 0 && plain &&
	    memcmp(SHA256(plain->data, plain->size, hash), place->sha256, SHA256_BYTES) == 0) {
		struct fetch_item *chunk = fetch_set_find(fetch->fetch_set, place->chunk.id);
		chunk->plain = TAKE(plain);
		memcpy(chunk->pack, place->pack.text, sizeof(place->pack.text));
		return 0;
	}
	remote_place_row_clear(place);
	if (rc == -ENOMEM)
		return rc;
	return error_msg(err, EBADMSG,
	                 "the bucket's '%s' doesn't match its hash at offset %" PRIu64,
	                 pack_key(PACKS, &place->pack).text, place->offset);
}

static uint64_t end_of(const struct remote_place_row *place)
{
	return place->offset + place->chunk.stored_size;
}

/* Returns how many of the places from `first` on one request gets, and gives the offset where it
 * ends. */
static size_t measure_run(const struct remote_place_row *first, size_t most, uint64_t most_bytes,
                          uint64_t *out_end)
{
	size_t count = 1;
	for (*out_end = end_of(first); count < most; count++) {
		const struct remote_place_row *next = &first[count];
		if (pack_name_compare(&first->pack, &next->pack) != 0 ||
		    next->offset > *out_end + GAP_MAX || end_of(next) - first->offset > most_bytes)
			break;
		*out_end = MAX(*out_end, end_of(next));
	}
	return count;
}

static bool has_needed(const struct chunk_fetch *fetch, const struct remote_place_row *run,
                       size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fetch_set_find(fetch->fetch_set, run[i].chunk.id)->is_needed)
			return true;
	return false;
}

/* An error of one object is only recorded, since a chunk may be in another object too. A run that
 * is only read ahead is worth no request of its own. */
static int fetch_run(struct chunk_fetch *fetch, struct remote_place_row *run, size_t count,
                     uint64_t end, struct error *err)
{
	if (!has_needed(fetch, run, count))
		return 0;
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct error why;
	int64_t began = clock_steady();
	int rc = bucket_get_range(fetch->remote->bucket, pack_key(PACKS, &run->pack).text,
	                          run->offset, end - run->offset, fetch->deadline, &bytes, &why);
	fetch->remote->fetch_rate = bytes.size * SECOND / (uint64_t)MAX(clock_steady() - began, 1);
	if (rc < 0 && !bucket_is_object_error(rc))
		return error_msg(err, -rc, "%s", why.text);
	for (size_t i = 0; i < count; i++)
		if (rc < 0 || decode_chunk(fetch, &run[i],
		                           bytes.data + (run[i].offset - run->offset), &why) < 0)
			record_error(fetch, &run[i], &why);
	return 0;
}

static void keep_in_caches(struct chunk_fetch *fetch)
{
	struct remote *remote = fetch->remote;
	uint64_t all = remote->settings->cache_bytes, held = MIN(remote->held_bytes, all);
	BUFFER_EACH (struct remote_place_row, place, &fetch->places)
		if (place->chunk.data)
			chunk_cache_put(remote->store, place->chunk.id,
			                fetch_set_find(fetch->fetch_set, place->chunk.id)->plain);
	fetch_cache_put(remote->cache, BUFFER_ITEMS(&fetch->places, struct remote_place_row),
	                BUFFER_COUNT(&fetch->places, struct remote_place_row),
	                remote_cache_limit(remote, held));
	if (fetch_cache_bytes(remote->cache) + held > all)
		periodic_task_wake(remote->evictor);
}

/* The largest request: what lately came in a second, so that reading ahead on a slow link doesn't
 * use up a read's time. */
static uint64_t range_max(const struct chunk_fetch *fetch)
{
	if (fetch->deadline == NEVER)
		return RANGE_MAX;
	return MIN(MAX(fetch->remote->fetch_rate, RANGE_MIN), RANGE_MAX);
}

static int fetch_places(struct chunk_fetch *fetch, struct error *err)
{
	struct remote_place_row *places = BUFFER_ITEMS(&fetch->places, struct remote_place_row);
	size_t count = BUFFER_COUNT(&fetch->places, struct remote_place_row);
	int rc = 0;
	for (size_t at = 0, run = 0; rc == 0 && at < count; at += run) {
		uint64_t end;
		run = measure_run(&places[at], count - at, range_max(fetch), &end);
		rc = fetch_run(fetch, &places[at], run, end, err);
	}
	return rc;
}

static bool has_all(const struct fetch_set *fetch_set, const struct buffer *ids)
{
	BUFFER_EACH (int64_t, id, ids)
		if (fetch_item_is_missing(fetch_set_find(fetch_set, *id)))
			return false;
	return true;
}

/* For a needed chunk that has no place left to try. */
static int error_no_place(const struct chunk_fetch *fetch, struct error *err)
{
	if (fetch->first_error.code)
		return error_msg(err, EIO, "%s", fetch->first_error.text);
	return error_msg(err, EIO, "the store is damaged: a chunk has lost its bytes");
}

static int fetch_ids(struct remote *remote, struct fetch_set *fetch_set, const struct buffer *ids,
                     int64_t deadline, bool fills_caches, struct error *err)
{
	struct chunk_fetch fetch = { remote, fetch_set, deadline };
	int rc = 0;
	for (int64_t skipped = 0; rc == 0 && !has_all(fetch_set, ids); skipped++) {
		rc = find_places(&fetch, ids, skipped, err);
		if (rc == 0 && fetch.places.size == 0)
			rc = error_no_place(&fetch, err);
		rc = rc ?: fetch_places(&fetch, err);
		if (fills_caches)
			keep_in_caches(&fetch);
	}
	free_places(&fetch.places);
	return rc;
}

int fetch_uncached(struct remote *remote, struct fetch_set *fetch_set, struct error *err)
{
	AUTO_BUFFER struct buffer ids = { 0 };
	BUFFER_EACH (struct fetch_item, chunk, &fetch_set->chunks)
		buffer_append(&ids, &chunk->id, sizeof(chunk->id));
	return ids.failed ? error_oom(err) : fetch_ids(remote, fetch_set, &ids, NEVER, false, err);
}

static bool is_inflight(struct remote *remote, int64_t chunk)
{
	ASSERT_HELD(&remote->lock);
	LIST_EACH (link, &remote->inflight)
		BUFFER_EACH (int64_t, id, &CONTAINER_OF(link, struct inflight_fetch, link)->ids)
			if (*id == chunk)
				return true;
	return false;
}

/* Returns 1 after registering in `inflight` the chunks that no other thread is fetching. If another
 * is fetching the first missing chunk, it waits for that thread and returns 0. */
static int begin_inflight(struct remote *remote, const struct fetch_set *fetch_set,
                          struct inflight_fetch *inflight, int64_t deadline, struct error *err)
{
	int64_t first = fetch_set_first_missing(fetch_set)->id;
	HOLD(&remote->lock);
	if (!is_inflight(remote, first)) {
		BUFFER_EACH (struct fetch_item, chunk, &fetch_set->chunks)
			if (!chunk->plain && !is_inflight(remote, chunk->id))
				buffer_append(&inflight->ids, &chunk->id, sizeof(chunk->id));
		list_push(&remote->inflight, &inflight->link);
		return 1;
	}
	while (is_inflight(remote, first))
		if (!cond_wait_until(&remote->fetch_done, &remote->lock, deadline))
			return error_msg(err, ETIMEDOUT, "the bucket didn't answer in time");
	return 0;
}

int fetch_missing(void *context, struct fetch_set *fetch_set, int64_t deadline, struct error *err)
{
	struct remote *remote = context;
	struct inflight_fetch inflight = { 0 };
	list_init(&inflight.link);
	int rc = begin_inflight(remote, fetch_set, &inflight, deadline, err);
	if (rc <= 0)
		return rc;
	if (inflight.ids.failed)
		rc = error_oom(err);
	else
		rc = fetch_ids(remote, fetch_set, &inflight.ids, deadline, true, err);
	HOLD(&remote->lock);
	list_remove(&inflight.link);
	buffer_free(&inflight.ids);
	pthread_cond_broadcast(&remote->fetch_done);
	return rc;
}
