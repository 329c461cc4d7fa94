/* Sending a job's chunks. Each pack is recorded as soon as it has arrived, so a push that is cut
 * off goes on from there. */
#include <openssl/sha.h>

#include "fs/base/cleanup.h"
#include "fs/base/parallel.h"
#include "fs/bucket/push.h"
#include "fs/store/content/chunk.h"

/* The size of a pack. It is far below the 5 GB of one PUT, so no upload has parts that a crash
 * could leave behind. */
#define PACK_BYTES (32 * MIB)
enum {
	PACKS_AT_ONCE = 3,
	ROWS_AT_ONCE = 4096,
	/* Few enough that one transaction can record them. */
	PACK_CHUNKS_MAX = 16384,
};

/* One pack to send: of the job's places from `first` up to `end`, those that have no pack yet. */
struct pack_plan {
	size_t first, end;
	uint64_t bytes;
	struct pack_name pack; /* empty if all turn out to be in the bucket */
};

struct chunk_upload {
	struct job_push *job_push;
	struct buffer plans;
};

static struct remote_place_row *place_at(const struct job_push *job_push, size_t at)
{
	return &BUFFER_ITEMS(&job_push->places, struct remote_place_row)[at];
}

/* A chunk can be absent only where the bucket has lost a job, and the bucket may still have the
 * chunk. */
static int fetch_chunk(struct remote *remote, struct object *chunk, struct bytes **out_plain,
                       struct error *err)
{
	AUTO_FETCH_SET struct fetch_set fetch_set = { 0 };
	if (!fetch_set_add(&fetch_set, chunk->id, true))
		return error_oom(err);
	int rc = fetch_uncached(remote, &fetch_set, err);
	if (rc < 0)
		return rc;
	*out_plain = bytes_ref(BUFFER_ITEMS(&fetch_set.chunks, struct fetch_item)->plain);
	return chunk_encode(remote->store, chunk, (*out_plain)->data, err);
}

/* Gives the place its chunk's stored bytes and SHA-256. */
static int read_chunk(struct remote *remote, struct remote_place_row *place, struct error *err)
{
	AUTO_BYTES struct bytes *plain = NULL;
	int rc = chunk_load_stored(remote->store, place->chunk.id, &place->chunk, &plain, err);
	if (rc == -ENODATA)
		rc = fetch_chunk(remote, &place->chunk, &plain, err);
	if (rc == 0 && plain)
		SHA256(plain->data, plain->size, place->sha256);
	return rc;
}

static int add_to_pack(struct remote *remote, struct remote_place_row *place,
                       const struct pack_name *pack, struct buffer *bytes, struct error *err)
{
	struct remote_place_row duplicate;
	int rc = read_chunk(remote, place, err);
	AUTO_BYTES struct bytes *stored = TAKE(place->chunk.data);
	rc = rc ?: remote_place_row_find_duplicate(remote->store, place, &duplicate, err);
	if (rc < 0 || !stored)
		return rc;
	if (rc > 0) {
		duplicate.chunk.id = place->chunk.id;
		*place = duplicate;
		return 0;
	}
	place->pack = *pack;
	place->offset = bytes->size;
	return buffer_append(bytes, stored->data, stored->size) ? 0 : error_oom(err);
}

static int send_pack(void *context, size_t index, struct error *err)
{
	struct chunk_upload *upload = context;
	struct remote *remote = upload->job_push->remote;
	struct pack_plan *plan = &BUFFER_ITEMS(&upload->plans, struct pack_plan)[index];
	struct pack_name pack = pack_name_new(bucket_time(remote->bucket) + remote_grace(remote));
	AUTO_BUFFER struct buffer bytes = { 0 };
	struct batch batch = { 0 };
	int rc = buffer_reserve(&bytes, plan->bytes) ? 0 : error_oom(err);
	for (size_t at = plan->first; rc == 0 && at < plan->end; at++) {
		struct remote_place_row *place = place_at(upload->job_push, at);
		if (!*place->pack.text &&
		    (rc = add_to_pack(remote, place, &pack, &bytes, err)) == 0)
			remote_place_row_put(&batch, place, true);
	}
	if (rc == 0 && bytes.size > 0) {
		rc = bucket_put(remote->bucket, pack_key(PACKS, &pack).text, bytes.data, bytes.size,
		                err);
		remote_use_row_put(&batch, &pack, upload->job_push->job);
		plan->pack = pack;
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

static int plan_packs(struct chunk_upload *upload, struct error *err)
{
	struct job_push *job_push = upload->job_push;
	struct pack_plan plan = { 0 };
	size_t chunks = 0;
	BUFFER_EACH (int64_t, chunk, &job_push->reachable.chunks) {
		struct remote_place_row place = { 0 };
		int rc = find_place(job_push->remote->store, *chunk, &place, err);
		if (rc < 0)
			return rc;
		buffer_append(&job_push->places, &place, sizeof(place));
		plan.end++;
		plan.bytes += *place.pack.text ? 0 : place.chunk.stored_size;
		chunks += !*place.pack.text;
		if (plan.bytes >= PACK_BYTES || chunks == PACK_CHUNKS_MAX) {
			buffer_append(&upload->plans, &plan, sizeof(plan));
			plan = (struct pack_plan){ plan.end, plan.end };
			chunks = 0;
		}
	}
	if (chunks > 0)
		buffer_append(&upload->plans, &plan, sizeof(plan));
	return job_push->places.failed || upload->plans.failed ? error_oom(err) : 0;
}

static int list_packs(const struct chunk_upload *upload, struct error *err)
{
	struct job_push *job_push = upload->job_push;
	AUTO_BUFFER struct buffer all = { 0 }, fresh = { 0 };
	BUFFER_EACH (struct remote_place_row, place, &job_push->places)
		buffer_append(&all, &place->pack, sizeof(place->pack));
	BUFFER_EACH (struct pack_plan, plan, &upload->plans)
		buffer_append(&fresh, &plan->pack, sizeof(plan->pack));
	BUFFER_SORT(&all, struct pack_name, pack_name_compare);
	BUFFER_SORT(&fresh, struct pack_name, pack_name_compare);
	BUFFER_EACH (struct pack_name, pack, &all) {
		if ((char *)pack > all.data && pack_name_compare(pack - 1, pack) == 0)
			continue;
		buffer_append(&job_push->packs, pack, sizeof(*pack));
		if (!BUFFER_FIND(&fresh, struct pack_name, pack, pack_name_compare))
			buffer_append(&job_push->reused, pack, sizeof(*pack));
	}
	if (all.failed || fresh.failed || job_push->packs.failed || job_push->reused.failed)
		return error_oom(err);
	return 0;
}

/* Records the job's chunks as held, and as the newest. They become evictable only once the job is
 * pushed. */
static int record_held(const struct job_push *job_push, struct error *err)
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
	struct chunk_upload upload = { job_push };
	int rc = plan_packs(&upload, err);
	size_t count = BUFFER_COUNT(&upload.plans, struct pack_plan);
	rc = rc ?: parallel_each(count, PACKS_AT_ONCE, send_pack, &upload, err);
	rc = rc ?: list_packs(&upload, err);
	buffer_free(&upload.plans);
	return rc ?: record_held(job_push, err);
}
