/* Fetching chunks from the bucket: those that lie side by side with one request, and each only once
 * however many want it. */
#include <inttypes.h>
#include <openssl/sha.h>

#include "fs/base/cleanup.h"
#include "fs/store/content/chunk.h"
#include "fs/store/internal.h"
#include "fs/bucket/internal.h"
#include "fs/base/periodic_task.h"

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
	struct haul *haul;
	int64_t deadline;
	struct buffer places; /* of struct place_row, by pack and offset */
	struct error fault;   /* the first of a needed chunk; code 0 for none */
};

void haul_free(struct haul *haul)
{
	BUFFER_EACH (struct hauled, chunk, &haul->chunks)
		bytes_drop(&chunk->plain);
	buffer_free(&haul->chunks);
}

static struct hauled *find(const struct haul *haul, int64_t id)
{
	BUFFER_EACH (struct hauled, chunk, &haul->chunks)
		if (chunk->id == id)
			return chunk;
	return NULL;
}

bool haul_add(struct haul *haul, int64_t chunk, bool is_needed)
{
	struct hauled *known = find(haul, chunk);
	if (known)
		known->is_needed |= is_needed;
	return known || buffer_append(&haul->chunks, &(struct hauled){ chunk, is_needed },
	                              sizeof(struct hauled));
}

struct bytes *haul_recall(struct store *store, const struct haul *haul, int64_t chunk)
{
	const struct hauled *hauled = find(haul, chunk);
	struct bytes *plain =
		hauled && hauled->plain ? bytes_ref(hauled->plain) : chunk_cached(store, chunk);
	AUTO_PLACE struct place_row place = { 0 };
	if (!plain && store->remote && place_row_get(store, chunk, 0, &place, NULL) > 0 &&
	    cache_get(store->remote->cache, &place) &&
	    chunk_decode(store, &place.chunk, &plain, NULL) == 0)
		chunk_remember(store, chunk, plain);
	return plain;
}

static bool lacks(const struct hauled *chunk)
{
	return chunk->is_needed && !chunk->plain;
}

static const struct hauled *first_lacking(const struct haul *haul)
{
	BUFFER_EACH (struct hauled, chunk, &haul->chunks)
		if (lacks(chunk))
			return chunk;
	return NULL;
}

static void free_places(struct buffer *places)
{
	BUFFER_EACH (struct place_row, place, places)
		place_row_clear(place);
	buffer_free(places);
}

static int compare_places(const void *one, const void *other)
{
	const struct place_row *a = one, *b = other;
	return pack_name_compare(&a->pack, &b->pack)
	               ?: (a->offset > b->offset) - (a->offset < b->offset);
}

/* Only a needed chunk is looked for in a second place. */
static int find_places(struct fetch *fetch, const struct buffer *ids, int64_t skipped,
                       struct error *err)
{
	free_places(&fetch->places);
	BUFFER_EACH (int64_t, id, ids) {
		const struct hauled *chunk = find(fetch->haul, *id);
		struct place_row place;
		int rc = skipped == 0 || lacks(chunk)
		                 ? place_row_get(fetch->remote->store, *id, skipped, &place, err)
		                 : 0;
		if (rc < 0)
			return rc;
		if (rc > 0 && !buffer_append(&fetch->places, &place, sizeof(place)))
			return error_oom(err);
	}
	BUFFER_SORT(&fetch->places, struct place_row, compare_places);
	return 0;
}

static void note_fault(struct fetch *fetch, const struct place_row *place, const struct error *why)
{
	if (!fetch->fault.code && find(fetch->haul, place->chunk.id)->is_needed)
		fetch->fault = *why;
}

static int take_chunk(struct fetch *fetch, struct place_row *place, const void *stored,
                      struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	unsigned char hash[SHA256_BYTES];
	place->chunk.data = bytes_new(stored, place->chunk.stored_size);
	int rc = place->chunk.data ? chunk_decode(fetch->remote->store, &place->chunk, &plain, err)
	                           : error_oom(err);
	if (rc == 0 && plain &&
	    memcmp(SHA256(plain->data, plain->size, hash), place->sha256, SHA256_BYTES) == 0) {
		struct hauled *chunk = find(fetch->haul, place->chunk.id);
		chunk->plain = TAKE(plain);
		memcpy(chunk->pack, place->pack.text, sizeof(place->pack.text));
		return 0;
	}
	place_row_clear(place);
	if (rc == -ENOMEM)
		return rc;
	return error_say(err, EBADMSG,
	                 "the bucket's '%s' doesn't match its hash at offset %" PRIu64,
	                 pack_key(PACKS, &place->pack).text, place->offset);
}

static uint64_t end_of(const struct place_row *place)
{
	return place->offset + place->chunk.stored_size;
}

/* Of those from `first` on, how many one request gets, and where it ends. */
static size_t measure_run(const struct place_row *first, size_t most, uint64_t most_bytes,
                          uint64_t *out_end)
{
	size_t count = 1;
	for (*out_end = end_of(first); count < most; count++) {
		const struct place_row *next = &first[count];
		if (pack_name_compare(&first->pack, &next->pack) != 0 ||
		    next->offset > *out_end + GAP_MAX || end_of(next) - first->offset > most_bytes)
			break;
		*out_end = MAX(*out_end, end_of(next));
	}
	return count;
}

static bool has_needed(const struct fetch *fetch, const struct place_row *run, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (find(fetch->haul, run[i].chunk.id)->is_needed)
			return true;
	return false;
}

/* What is wrong with one object is noted, since a chunk may be in another too. Reading ahead is
 * worth no request of its own. */
static int fetch_run(struct fetch *fetch, struct place_row *run, size_t count, uint64_t end,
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
	if (rc < 0 && !bucket_blames_object(rc))
		return error_say(err, -rc, "%s", why.text);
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
	BUFFER_EACH (struct place_row, place, &fetch->places)
		if (place->chunk.data)
			chunk_remember(remote->store, place->chunk.id,
			               find(fetch->haul, place->chunk.id)->plain);
	cache_put(remote->cache, BUFFER_ITEMS(&fetch->places, struct place_row),
	          BUFFER_COUNT(&fetch->places, struct place_row), remote_cache_limit(remote, held));
	if (cache_bytes(remote->cache) + held > all)
		duty_nudge(remote->evictor);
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
	struct place_row *places = BUFFER_ITEMS(&fetch->places, struct place_row);
	size_t count = BUFFER_COUNT(&fetch->places, struct place_row);
	int rc = 0;
	for (size_t at = 0, run = 0; rc == 0 && at < count; at += run) {
		uint64_t end;
		run = measure_run(&places[at], count - at, range_max(fetch), &end);
		rc = fetch_run(fetch, &places[at], run, end, err);
	}
	return rc;
}

static bool has_all(const struct haul *haul, const struct buffer *ids)
{
	BUFFER_EACH (int64_t, id, ids)
		if (lacks(find(haul, *id)))
			return false;
	return true;
}

static int fetch_ids(struct remote *remote, struct haul *haul, const struct buffer *ids,
                     int64_t deadline, bool caches, struct error *err)
{
	struct fetch fetch = { remote, haul, deadline };
	int rc = 0;
	for (int64_t skipped = 0; rc == 0 && !has_all(haul, ids); skipped++) {
		rc = find_places(&fetch, ids, skipped, err);
		if (rc == 0 && fetch.places.size == 0)
			rc = error_say(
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

int fetch_afresh(struct remote *remote, struct haul *haul, struct error *err)
{
	AUTO_BUFFER struct buffer ids = { 0 };
	BUFFER_EACH (struct hauled, chunk, &haul->chunks)
		buffer_append(&ids, &chunk->id, sizeof(chunk->id));
	return ids.failed ? error_oom(err) : fetch_ids(remote, haul, &ids, NEVER, false, err);
}

static bool is_in_flight(struct remote *remote, int64_t chunk)
{
	LIST_EACH (link, &remote->flights)
		BUFFER_EACH (int64_t, id, &CONTAINER_OF(link, struct flight, link)->ids)
			if (*id == chunk)
				return true;
	return false;
}

/* Returns 1 with a flight of the chunks that nobody else is fetching. If someone is fetching the
 * first that is needed, it waits for them and returns 0. */
static int take_off(struct remote *remote, const struct haul *haul, struct flight *flight,
                    int64_t deadline, struct error *err)
{
	int64_t first = first_lacking(haul)->id;
	HOLD(&remote->lock);
	if (!is_in_flight(remote, first)) {
		BUFFER_EACH (struct hauled, chunk, &haul->chunks)
			if (!chunk->plain && !is_in_flight(remote, chunk->id))
				buffer_append(&flight->ids, &chunk->id, sizeof(chunk->id));
		list_push(&remote->flights, &flight->link);
		return 1;
	}
	while (is_in_flight(remote, first))
		if (!cond_wait_until(&remote->landed, &remote->lock, deadline))
			return error_say(err, ETIMEDOUT, "the bucket didn't answer in time");
	return 0;
}

static int fly(struct remote *remote, struct haul *haul, int64_t deadline, struct error *err)
{
	struct flight flight = { 0 };
	list_init(&flight.link);
	int rc = take_off(remote, haul, &flight, deadline, err);
	if (rc <= 0)
		return rc;
	rc = flight.ids.failed ? error_oom(err)
	                       : fetch_ids(remote, haul, &flight.ids, deadline, true, err);
	HOLD(&remote->lock);
	list_remove(&flight.link);
	buffer_free(&flight.ids);
	pthread_cond_broadcast(&remote->landed);
	return rc;
}

static void take_what_is_here(struct store *store, struct haul *haul)
{
	BUFFER_EACH (struct hauled, chunk, &haul->chunks)
		if (!chunk->plain && chunk_load(store, chunk->id, &chunk->plain, NULL) < 0)
			chunk->plain = haul_recall(store, haul, chunk->id);
}

int haul_fetch(struct store *store, struct haul *haul, int64_t deadline, struct error *err)
{
	int rc = 0;
	while (rc == 0 && (take_what_is_here(store, haul), first_lacking(haul)))
		rc = store->remote ? fly(store->remote, haul, deadline, err) : error_no_remote(err);
	if (rc == -EHOSTUNREACH || rc == -ETIMEDOUT || rc == -ECANCELED)
		return error_recode(err, EHOSTUNREACH);
	return rc == 0 || rc == -ENOMEM ? rc : error_recode(err, EIO);
}
