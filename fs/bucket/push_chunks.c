/* Sending a job's chunks. Each pack is recorded as soon as it has arrived, so a push that is cut
 * off goes on from there. */
#include <openssl/sha.h>

#include "fs/base/cleanup.h"
#include "fs/base/parallel.h"
#include "fs/store/content/chunk.h"
#include "fs/bucket/push.h"

/* Far below the 5 GB of one PUT, so no upload has parts that a crash could leave behind. */
#define PACK_BYTES (32 * MIB)
enum {
	PACKS_AT_ONCE = 3,
	ROWS_AT_ONCE = 4096,
	/* So that one transaction can record them. */
	PACK_CHUNKS_MAX = 16384,
};

/* The chunks from one place up to another, that have no pack yet. */
struct load {
	size_t first, end;
	uint64_t bytes;
	struct pack_name pack; /* empty if all turn out to be in the bucket */
};

struct upload {
	struct outbound *outbound;
	struct buffer loads;
};

static struct place_row *place_at(const struct outbound *outbound, size_t at)
{
	return &BUFFER_ITEMS(&outbound->places, struct place_row)[at];
}

/* A chunk can be absent only where the bucket has lost a job, and may yet have that. */
static int read_chunk(struct remote *remote, struct place_row *place, struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	AUTO_HAUL struct haul haul = { 0 };
	int rc = chunk_load_stored(remote->store, place->chunk.id, &place->chunk, &plain, err);
	if (rc == -ENODATA) {
		rc = haul_add(&haul, place->chunk.id, true) ? fetch_afresh(remote, &haul, err)
		                                            : error_oom(err);
		plain = rc == 0 ? bytes_ref(BUFFER_ITEMS(&haul.chunks, struct hauled)->plain)
		                : NULL;
		rc = rc ?: chunk_encode(remote->store, &place->chunk, plain->data, err);
	}
	if (rc == 0 && plain)
		SHA256(plain->data, plain->size, place->sha256);
	return rc;
}

static int load_chunk(struct remote *remote, struct place_row *place, const struct pack_name *pack,
                      struct buffer *bytes, struct error *err)
{
	struct place_row twin;
	int rc = read_chunk(remote, place, err);
	AUTO_BYTES struct bytes *stored = TAKE(place->chunk.data);
	rc = rc ?: place_row_of_twin(remote->store, place, &twin, err);
	if (rc < 0 || !stored)
		return rc;
	if (rc > 0) {
		twin.chunk.id = place->chunk.id;
		*place = twin;
		return 0;
	}
	place->pack = *pack;
	place->offset = bytes->size;
	return buffer_append(bytes, stored->data, stored->size) ? 0 : error_oom(err);
}

static int send_load(void *context, size_t index, struct error *err)
{
	struct upload *upload = context;
	struct remote *remote = upload->outbound->remote;
	struct load *load = &BUFFER_ITEMS(&upload->loads, struct load)[index];
	struct pack_name pack = pack_name_new(bucket_time(remote->bucket) + remote_grace(remote));
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct batch batch = { 0 };
	int rc = buffer_reserve(&bytes, load->bytes) ? 0 : error_oom(err);
	for (size_t at = load->first; rc == 0 && at < load->end; at++) {
		struct place_row *place = place_at(upload->outbound, at);
		if (!*place->pack.text && (rc = load_chunk(remote, place, &pack, &bytes, err)) == 0)
			place_row_put(&batch, place, true);
	}
	if (rc == 0 && bytes.size > 0) {
		rc = bucket_put(remote->bucket, pack_key(PACKS, &pack).text, bytes.data, bytes.size,
		                err);
		use_row_put(&batch, &pack, upload->outbound->job);
		load->pack = pack;
	}
	rc = rc ?: batch_commit_now(remote->store, &batch, err);
	buffer_free(&batch.statements);
	remote->advances += rc == 0;
	return rc;
}

static int find_place(struct store *store, int64_t chunk, struct place_row *place,
                      struct error *err)
{
	int rc = place_row_reusable(store, chunk, place, err);
	if (rc == 0)
		rc = chunk_describe(store, chunk, &place->chunk, err);
	return MIN(rc, 0);
}

static int plan_loads(struct upload *upload, struct error *err)
{
	struct outbound *outbound = upload->outbound;
	struct load load = { 0 };
	size_t chunks = 0;
	BUFFER_EACH (int64_t, chunk, &outbound->reach.chunks) {
		struct place_row place = { 0 };
		int rc = find_place(outbound->remote->store, *chunk, &place, err);
		if (rc < 0)
			return rc;
		buffer_append(&outbound->places, &place, sizeof(place));
		load.end++;
		load.bytes += *place.pack.text ? 0 : place.chunk.stored_size;
		chunks += !*place.pack.text;
		if (load.bytes >= PACK_BYTES || chunks == PACK_CHUNKS_MAX) {
			buffer_append(&upload->loads, &load, sizeof(load));
			load = (struct load){ load.end, load.end };
			chunks = 0;
		}
	}
	if (chunks > 0)
		buffer_append(&upload->loads, &load, sizeof(load));
	return outbound->places.failed || upload->loads.failed ? error_oom(err) : 0;
}

static int list_packs(const struct upload *upload, struct error *err)
{
	struct outbound *outbound = upload->outbound;
	AUTO_BUFFER struct buffer all = { 0 }, fresh = { 0 };
	BUFFER_EACH (struct place_row, place, &outbound->places)
		buffer_append(&all, &place->pack, sizeof(place->pack));
	BUFFER_EACH (struct load, load, &upload->loads)
		buffer_append(&fresh, &load->pack, sizeof(load->pack));
	BUFFER_SORT(&all, struct pack_name, pack_name_compare);
	BUFFER_SORT(&fresh, struct pack_name, pack_name_compare);
	BUFFER_EACH (struct pack_name, pack, &all) {
		if ((char *)pack > all.data && pack_name_compare(pack - 1, pack) == 0)
			continue;
		buffer_append(&outbound->packs, pack, sizeof(*pack));
		if (!BUFFER_FIND(&fresh, struct pack_name, pack, pack_name_compare))
			buffer_append(&outbound->reused, pack, sizeof(*pack));
	}
	return all.failed || fresh.failed || outbound->packs.failed || outbound->reused.failed
	               ? error_oom(err)
	               : 0;
}

/* They become evictable only once the job is pushed, and count as the newest. */
static int note_held(const struct outbound *outbound, struct error *err)
{
	struct batch batch = { 0 };
	int rc = 0;
	for (size_t at = 0; rc == 0 && at < BUFFER_COUNT(&outbound->places, struct place_row);
	     at++) {
		held_row_put(&batch, place_at(outbound, at)->chunk.id);
		if ((at + 1) % ROWS_AT_ONCE == 0)
			rc = batch_commit_now(outbound->remote->store, &batch, err);
	}
	return rc ?: batch_commit_now(outbound->remote->store, &batch, err);
}

int outbound_upload(struct outbound *outbound, struct error *err)
{
	struct upload upload = { outbound };
	int rc = plan_loads(&upload, err)
	                 ?: parallel_each(BUFFER_COUNT(&upload.loads, struct load), PACKS_AT_ONCE,
	                                  send_load, &upload, err);
	rc = rc ?: list_packs(&upload, err) ?: note_held(outbound, err);
	buffer_free(&upload.loads);
	return rc;
}
