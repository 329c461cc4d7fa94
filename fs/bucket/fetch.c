/* Fetching chunks from the bucket: those that lie side by side with one request, and each only once
 * however many want it. */
#include <inttypes.h>
#include <openssl/sha.h>

#include "fs/base/cleanup.h"
#include "fs/bucket/internal.h"
#include "fs/bucket/periodic_task.h"
#include "fs/store/content/chunk.h"

/* Fetching so many bytes that aren't wanted is quicker than a second request. */
#define GAP_MAX (32 * KIB)
#define RANGE_MIN (256 * KIB)
#define RANGE_MAX (16 * MIB)

struct flight {
	struct list link;
	struct buffer ids; /* of int64_t */
};

struct fetch {
	struct remote *remote;
	struct fetch_set *fetch_set;
	int64_t deadline;
	struct buffer places; /* of struct remote_place_row, by pack and offset */
	struct error fault;   /* the first of a needed chunk; code 0 for none */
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
	return pack_name_compare(&a->pack, &b->pack)
	               ?: (a->offset > b->offset) - (a->offset < b->offset);
}

/* Only a needed chunk is looked for in a second place. */
static int find_places(struct fetch *fetch, const struct buffer *ids, int64_t skipped,
                       struct error *err)
{
	free_places(&fetch->places);
	BUFFER_EACH (int64_t, id, ids) {
		const struct fetch_item *chunk = fetch_set_find(fetch->fetch_set, *id);
		struct remote_place_row place;
		int rc = skipped == 0 || fetch_item_is_missing(chunk)
		                 ? remote_place_row_get(fetch->remote->store, *id, skipped, &place,
		                                        err)
		                 : 0;
		if (rc < 0)
			return rc;
		if (rc > 0 && !buffer_append(&fetch->places, &place, sizeof(place)))
			return error_oom(err);
	}
	BUFFER_SORT(&fetch->places, struct remote_place_row, compare_places);
	return 0;
}

static void note_fault(struct fetch *fetch, const struct remote_place_row *place,
                       const struct error *why)
{
	if (!fetch->fault.code && fetch_set_find(fetch->fetch_set, place->chunk.id)->is_needed)
		fetch->fault = *why;
}

static int take_chunk(struct fetch *fetch, struct remote_place_row *place, const void *stored,
                      struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	unsigned char hash[SHA256_BYTES];
	place->chunk.data = bytes_new(stored, place->chunk.stored_size);
	int rc = place->chunk.data ? chunk_decode(fetch->remote->store, &place->chunk, &plain, err)
	                           : error_oom(err);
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

/* Of those from `first` on, how many one request gets, and where it ends. */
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

static bool has_needed(const struct fetch *fetch, const struct remote_place_row *run, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fetch_set_find(fetch->fetch_set, run[i].chunk.id)->is_needed)
			return true;
	return false;
}

/* What is wrong with one object is noted, since a chunk may be in another too. Reading ahead is
 * worth no request of its own. */
static int fetch_run(struct fetch *fetch, struct remote_place_row *run, size_t count, uint64_t end,
                     struct error *err)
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
		if (rc < 0 || take_chunk(fetch, &run[i], bytes.data + (run[i].offset - run->offset),
		                         &why) < 0)
			note_fault(fetch, &run[i], &why);
	return 0;
}

static void keep_in_caches(struct fetch *fetch)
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
	if (cache_bytes(remote->cache) + held > all)
		periodic_task_wake(remote->evictor);
}

/* What came in a second lately, so that reading ahead on a slow link doesn't use up a read's time.
 */
static uint64_t range_max(const struct fetch *fetch)
{
	return fetch->deadline == NEVER ? RANGE_MAX
	                                : MIN(MAX(fetch->remote->fetch_rate, RANGE_MIN), RANGE_MAX);
}

static int fetch_places(struct fetch *fetch, struct error *err)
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

static int fetch_ids(struct remote *remote, struct fetch_set *fetch_set, const struct buffer *ids,
                     int64_t deadline, bool caches, struct error *err)
{
	struct fetch fetch = { remote, fetch_set, deadline };
	int rc = 0;
	for (int64_t skipped = 0; rc == 0 && !has_all(fetch_set, ids); skipped++) {
		rc = find_places(&fetch, ids, skipped, err);
		if (rc == 0 && fetch.places.size == 0)
			rc = error_msg(
				err, EIO, "%s",
				fetch.fault.code
					? fetch.fault.text
					: "the store is damaged: a chunk has lost its bytes");
		rc = rc ?: fetch_places(&fetch, err);
		if (caches)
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

static bool is_in_flight(struct remote *remote, int64_t chunk)
{
	LIST_EACH (link, &remote->inflight)
		BUFFER_EACH (int64_t, id, &CONTAINER_OF(link, struct flight, link)->ids)
			if (*id == chunk)
				return true;
	return false;
}

/* Returns 1 with a flight of the chunks that nobody else is fetching. If someone is fetching the
 * first that is needed, it waits for them and returns 0. */
static int take_off(struct remote *remote, const struct fetch_set *fetch_set, struct flight *flight,
                    int64_t deadline, struct error *err)
{
	int64_t first = fetch_set_first_missing(fetch_set)->id;
	HOLD(&remote->lock);
	if (!is_in_flight(remote, first)) {
		BUFFER_EACH (struct fetch_item, chunk, &fetch_set->chunks)
			if (!chunk->plain && !is_in_flight(remote, chunk->id))
				buffer_append(&flight->ids, &chunk->id, sizeof(chunk->id));
		list_push(&remote->inflight, &flight->link);
		return 1;
	}
	while (is_in_flight(remote, first))
		if (!cond_wait_until(&remote->fetch_done, &remote->lock, deadline))
			return error_msg(err, ETIMEDOUT, "the bucket didn't answer in time");
	return 0;
}

int fetch_missing(void *context, struct fetch_set *fetch_set, int64_t deadline, struct error *err)
{
	struct remote *remote = context;
	struct flight flight = { 0 };
	list_init(&flight.link);
	int rc = take_off(remote, fetch_set, &flight, deadline, err);
	if (rc <= 0)
		return rc;
	rc = flight.ids.failed ? error_oom(err)
	                       : fetch_ids(remote, fetch_set, &flight.ids, deadline, true, err);
	HOLD(&remote->lock);
	list_remove(&flight.link);
	buffer_free(&flight.ids);
	pthread_cond_broadcast(&remote->fetch_done);
	return rc;
}
