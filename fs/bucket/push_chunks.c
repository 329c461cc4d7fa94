/* Sending a job's chunks. Each pack is recorded as soon as it has arrived, so a push that is cut
 * off goes on from there. */
#include <openssl/sha.h>

#include "fs/base/cleanup.h"
#include "fs/base/parallel.h"
#include "fs/bucket/push.h"
#include "fs/store/content/chunk.h"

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
	struct job_push *job_push;
	struct buffer loads;
};

static struct remote_place_row *place_at(const struct job_push *job_push, size_t at)
{
	return &BUFFER_ITEMS(&job_push->places, struct remote_place_row)[at];
}

/* A chunk can be absent only where the bucket has lost a job, and may yet have that. */
static int read_chunk(struct remote *remote, struct remote_place_row *place, struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	AUTO_FETCH_SET struct fetch_set fetch_set = { 0 };
	int rc = chunk_load_stored(remote->store, place->chunk.id, &place->chunk, &plain, err);
	if (rc == -ENODATA) {
		rc = fetch_set_add(&fetch_set, place->chunk.id, true)
		             ? fetch_uncached(remote, &fetch_set, err)
		             : error_oom(err);
		plain = rc == 0 ? bytes_ref(
					  BUFFER_ITEMS(&fetch_set.chunks, struct fetch_item)->plain)
		                : NULL;
		rc = rc ?: chunk_encode(remote->store, &place->chunk, plain->data, err);
	}
	if (rc == 0 && plain)
		SHA256(plain->data, plain->size, place->sha256);
	return rc;
}

static int load_chunk(struct remote *remote, struct remote_place_row *place,
                      const struct pack_name *pack, struct buffer *bytes, struct error *err)
{
	struct remote_place_row twin;
	int rc = read_chunk(remote, place, err);
	AUTO_BYTES struct bytes *stored = TAKE(place->chunk.data);
	rc = rc ?: remote_place_row_find_duplicate(remote->store, place, &twin, err);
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
	struct remote *remote = upload->job_push->remote;
	struct load *load = &BUFFER_ITEMS(&upload->loads, struct load)[index];
	struct pack_name pack = pack_name_new(bucket_time(remote->bucket) + remote_grace(remote));
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct batch batch = { 0 };
	int rc = buffer_reserve(&bytes, load->bytes) ? 0 : error_oom(err);
	for (size_t at = load->first; rc == 0 && at < load->end; at++) {
		struct remote_place_row *place = place_at(upload->job_push, at);
		if (!*place->pack.text && (rc = load_chunk(remote, place, &pack, &bytes, err)) == 0)
			remote_place_row_put(&batch, place, true);
	}
	if (rc == 0 && bytes.size > 0) {
		rc = bucket_put(remote->bucket, pack_key(PACKS, &pack).text, bytes.data, bytes.size,
		                err);
		remote_use_row_put(&batch, &pack, upload->job_push->job);
		load->pack = pack;
	}
	rc = rc ?: batch_commit_now(remote->store, &batch, err);
	buffer_free(&batch.statements);
	remote->progress_count += rc == 0;
	return rc;
}

static int find_place(struct store *store, int64_t chunk, struct remote_place_row *place,
                      struct error *err)
{
	int rc = remote_place_row_reusable(store, chunk, place, err);
	if (rc == 0)
		rc = chunk_describe(store, chunk, &place->chunk, err);
	return MIN(rc, 0);
}

static int plan_loads(struct upload *upload, struct error *err)
{
	struct job_push *job_push = upload->job_push;
	struct load load = { 0 };
	size_t chunks = 0;
	BUFFER_EACH (int64_t, chunk, &job_push->reachable.chunks) {
		struct remote_place_row place = { 0 };
		int rc = find_place(job_push->remote->store, *chunk, &place, err);
		if (rc < 0)
			return rc;
		buffer_append(&job_push->places, &place, sizeof(place));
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
	return job_push->places.failed || upload->loads.failed ? error_oom(err) : 0;
}

static int list_packs(const struct upload *upload, struct error *err)
{
	struct job_push *job_push = upload->job_push;
	AUTO_BUFFER struct buffer all = { 0 }, fresh = { 0 };
	BUFFER_EACH (struct remote_place_row, place, &job_push->places)
		buffer_append(&all, &place->pack, sizeof(place->pack));
	BUFFER_EACH (struct load, load, &upload->loads)
		buffer_append(&fresh, &load->pack, sizeof(load->pack));
	BUFFER_SORT(&all, struct pack_name, pack_name_compare);
	BUFFER_SORT(&fresh, struct pack_name, pack_name_compare);
	BUFFER_EACH (struct pack_name, pack, &all) {
		if ((char *)pack > all.data && pack_name_compare(pack - 1, pack) == 0)
			continue;
		buffer_append(&job_push->packs, pack, sizeof(*pack));
		if (!BUFFER_FIND(&fresh, struct pack_name, pack, pack_name_compare))
			buffer_append(&job_push->reused, pack, sizeof(*pack));
	}
	return all.failed || fresh.failed || job_push->packs.failed || job_push->reused.failed
	               ? error_oom(err)
	               : 0;
}

/* They become evictable only once the job is pushed, and count as the newest. */
static int note_held(const struct job_push *job_push, struct error *err)
{
	struct batch batch = { 0 };
	int rc = 0;
	for (size_t at = 0;
	     rc == 0 && at < BUFFER_COUNT(&job_push->places, struct remote_place_row); at++) {
		remote_held_row_put(&batch, place_at(job_push, at)->chunk.id);
		if ((at + 1) % ROWS_AT_ONCE == 0)
			rc = batch_commit_now(job_push->remote->store, &batch, err);
	}
	return rc ?: batch_commit_now(job_push->remote->store, &batch, err);
}

int job_push_upload_chunks(struct job_push *job_push, struct error *err)
{
	struct upload upload = { job_push };
	int rc = plan_loads(&upload, err)
	                 ?: parallel_each(BUFFER_COUNT(&upload.loads, struct load), PACKS_AT_ONCE,
	                                  send_load, &upload, err);
	rc = rc ?: list_packs(&upload, err) ?: note_held(job_push, err);
	buffer_free(&upload.loads);
	return rc;
}
