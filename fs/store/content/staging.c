#include "fs/store/content/staging.h"

#include "fs/base/lock.h"
#include "fs/store/capacity.h"
#include "fs/store/completion.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/pack.h"
#include "fs/store/content/pins.h"
#include "fs/store/internal.h"

/* A pack's commit costs three syncs however much it holds, and keeps its readers out meanwhile. */
#define PACK_BATCH_MIN (8 * MIB)
#define PACK_BATCH_MAX (28 * MIB)
/* More than this in one transaction would hold up everyone's fsync. */
#define COMMIT_BATCH (4 * MIB)
/* Enough that writers can fill one batch while another is written. */
#define CONGESTED_BYTES (64 * MIB)
/* About what an object's row and index entries take. */
enum {
	ROW_BYTES = 100
};

struct staging {
	struct store *store;
	size_t batch_min, batch_max;
	MUTEX(RANK_STAGING) lock; /* Guards the fields below. */
	pthread_cond_t pack_done;
	struct map by_id, by_hash;
	int64_t last_id;
	uint64_t generation;

	struct list for_pack, chunks, lists; /* not yet taken; each in the order of arrival */
	size_t for_pack_bytes, for_commit_bytes;
	_Atomic size_t held_bytes; /* of all staged objects, taken or not */
	struct list writers;       /* completions of the writers that wait for held_bytes to fall */

	int64_t required_id, packed_id; /* chunks are packed in the order of their ids */
	/* Staged chunks that are in a pack; they leave in the order that they came. */
	size_t in_packs;
	int64_t first_pack, last_pack;
	uint64_t pack_failures;
	bool retry_now; /* a commit waits, so the packer is to retry a failed batch at once */
};

static bool awaits_pack(const struct object *object)
{
	return object->kind == OBJECT_CHUNK && object->data && object->data->size > INLINE_MAX;
}

static size_t held_by(const struct object *object)
{
	return object->data ? object->data->size : 0;
}

/* What goes into jobs.db passes through its log, and takes room there too. */
static int64_t pending_bytes_of(const struct object *object)
{
	return (int64_t)(awaits_pack(object) ? held_by(object) : 2 * held_by(object)) + ROW_BYTES;
}

static uint64_t hash_key(const struct object *object)
{
	uint64_t key;
	memcpy(&key, object->hash, sizeof(key));
	return key;
}

static struct staged *find_id(struct staging *staging, int64_t id)
{
	ASSERT_HELD(&staging->lock);
	struct map_link *link = map_find(&staging->by_id, (uint64_t)id);
	return link ? CONTAINER_OF(link, struct staged, by_id) : NULL;
}

static int64_t find_duplicate(struct staging *staging, const struct object *like)
{
	struct map_link *link = map_find(&staging->by_hash, hash_key(like));
	for (; link; link = map_find_next(link)) {
		const struct object *object = &CONTAINER_OF(link, struct staged, by_hash)->object;
		if (object->kind == like->kind && object->tenant == like->tenant &&
		    object->size == like->size &&
		    memcmp(object->hash, like->hash, SHA256_BYTES) == 0)
			return object->id;
	}
	return 0;
}

static void account(struct staging *staging, const struct object *object, int sign)
{
	staging->held_bytes += (size_t)sign * held_by(object);
	capacity_add_pending(staging->store->capacity, sign * pending_bytes_of(object));
}

static void discard(struct staging *staging, struct staged *staged)
{
	if (staged->object.pack) {
		staging->in_packs--;
		staging->first_pack = staged->object.pack;
	}
	account(staging, &staged->object, -1);
	map_remove(&staging->by_id, &staged->by_id);
	if (staged->object.hashed)
		map_remove(&staging->by_hash, &staged->by_hash);
	object_clear(&staged->object);
	free(staged);
}

struct staging *staging_new(struct store *store, int64_t last_id)
{
	struct staging *staging = calloc(1, sizeof(*staging));
	if (!staging)
		return NULL;
	staging->store = store;
	staging->batch_min = MIN(PACK_BATCH_MIN, capacity_pack_max(store->capacity) / 2);
	staging->batch_max = MIN(PACK_BATCH_MAX, capacity_pack_max(store->capacity) - CHUNK_MAX);
	staging->last_id = last_id;
	list_init(&staging->for_pack);
	list_init(&staging->chunks);
	list_init(&staging->lists);
	list_init(&staging->writers);
	return staging;
}

void staging_free(struct staging *staging)
{
	if (!staging)
		return;
	for (struct map_link *link = map_walk(&staging->by_id, NULL), *next; link; link = next) {
		next = map_walk(&staging->by_id, link);
		discard(staging, CONTAINER_OF(link, struct staged, by_id));
	}
	map_free(&staging->by_id);
	map_free(&staging->by_hash);
	free(staging);
}

uint64_t staging_generation(struct staging *staging)
{
	HOLD(&staging->lock);
	return staging->generation;
}

static void enqueue(struct staging *staging, struct staged *staged)
{
	ASSERT_HELD(&staging->lock);
	const struct object *object = &staged->object;
	list_init(&staged->queue);
	if (awaits_pack(object)) {
		list_push(&staging->for_pack, &staged->queue);
		staging->for_pack_bytes += held_by(object);
		if (staging->for_pack_bytes >= staging->batch_min)
			packer_wake(staging->store->packer);
	} else {
		list_push(object->kind == OBJECT_CHUNK ? &staging->chunks : &staging->lists,
		          &staged->queue);
		staging->for_commit_bytes += held_by(object);
	}
}

int staging_add(struct staging *staging, struct object *object, const uint64_t *generation,
                struct buffer *pins)
{
	HOLD(&staging->lock);
	if (generation && (*generation != staging->generation || find_duplicate(staging, object)))
		return -EAGAIN;
	struct staged *staged = malloc(sizeof(*staged));
	if (!staged || pins_add(staging->store->pins, staging->last_id + 1, pins) < 0) {
		free(staged);
		return -ENOMEM;
	}
	object->id = ++staging->last_id;
	staged->object = *object;
	bytes_ref(object->data);
	map_add(&staging->by_id, &staged->by_id, (uint64_t)object->id);
	if (object->hashed)
		map_add(&staging->by_hash, &staged->by_hash, hash_key(object));
	account(staging, object, 1);
	enqueue(staging, staged);
	return 0;
}

int staging_take_id(struct staging *staging, struct buffer *pins, int64_t *out_id)
{
	HOLD(&staging->lock);
	int rc = pins_add(staging->store->pins, staging->last_id + 1, pins);
	if (rc == 0)
		*out_id = ++staging->last_id;
	return rc;
}

void staging_require(struct staging *staging, int64_t chunk)
{
	HOLD(&staging->lock);
	struct staged *staged = find_id(staging, chunk);
	if (staged && awaits_pack(&staged->object))
		staging->required_id = MAX(staging->required_id, chunk);
}

bool staging_get(struct staging *staging, int64_t id, struct object *out_object)
{
	HOLD(&staging->lock);
	struct staged *staged = find_id(staging, id);
	if (!staged)
		return false;
	*out_object = staged->object;
	bytes_ref(out_object->data);
	return true;
}

int64_t staging_find(struct staging *staging, const struct object *like)
{
	HOLD(&staging->lock);
	return find_duplicate(staging, like);
}

bool staging_uses_pack(struct staging *staging, int64_t pack)
{
	HOLD(&staging->lock);
	return staging->in_packs > 0 && pack >= staging->first_pack && pack <= staging->last_pack;
}

bool store_congested(struct store *store)
{
	return store->staging->held_bytes > CONGESTED_BYTES;
}

static bool queue_writer(struct store *store, struct completion then, int result)
{
	HOLD(&store->staging->lock);
	return store_congested(store) && store_fault(store, NULL) == 0 &&
	       completion_list_add(&store->staging->writers, then, result);
}

void store_drain_then(struct store *store, struct completion then, int result)
{
	if (!queue_writer(store, then, result))
		then.call(then.argument, result);
}

void store_drain(struct store *store)
{
	struct latch latch;
	store_drain_then(store, latch_arm(&latch), 0);
	latch_wait(&latch);
}

/* Completes the writers that were held back. Their bytes were accepted, so they succeed even after
 * a failure: the next write is refused. */
static void release_writers(struct staging *staging, bool failed)
{
	ASSERT_NOT_HELD(&staging->lock);
	struct list writers;
	list_init(&writers);
	mutex_lock(&staging->lock);
	if (failed || !store_congested(staging->store))
		list_splice(&writers, &staging->writers);
	mutex_unlock(&staging->lock);
	completion_list_complete(&writers, 0);
}

/* Takes nothing until a batch is full or a list needs one of the chunks. */
static bool take_pack_batch(struct staging *staging, struct list *out_chunks)
{
	ASSERT_HELD(&staging->lock);
	if (staging->for_pack_bytes < staging->batch_min &&
	    staging->required_id <= staging->packed_id)
		return false;

	struct list *link;
	for (size_t taken = 0;
	     taken < staging->batch_max && (link = list_pop(&staging->for_pack));) {
		size_t size = held_by(&CONTAINER_OF(link, struct staged, queue)->object);
		list_push(out_chunks, link);
		staging->for_pack_bytes -= size;
		taken += size;
	}
	return true;
}

bool staging_take_for_pack(struct staging *staging, struct list *chunks, bool is_retry_due)
{
	HOLD(&staging->lock);
	bool is_retry = !list_empty(chunks), may_retry = is_retry_due || staging->retry_now;
	bool has_work = is_retry ? may_retry : take_pack_batch(staging, chunks);
	if (has_work)
		staging->retry_now = false;
	return has_work;
}

void staging_packed(struct staging *staging, struct list *chunks, int64_t pack, int64_t offset)
{
	mutex_lock(&staging->lock);
	LIST_EACH (link, chunks) {
		struct object *chunk = &CONTAINER_OF(link, struct staged, queue)->object;
		account(staging, chunk, -1);
		object_clear(chunk);
		account(staging, chunk, 1);
		chunk->pack = pack;
		chunk->pack_offset = offset;
		offset += (int64_t)chunk->stored_size;
		assert(chunk->id > staging->packed_id);
		staging->packed_id = chunk->id;
		if (staging->in_packs++ == 0)
			staging->first_pack = pack;
		staging->last_pack = pack;
	}
	list_splice(&staging->chunks, chunks);
	pthread_cond_broadcast(&staging->pack_done);
	mutex_unlock(&staging->lock);
	release_writers(staging, false);
}

void staging_pack_failed(struct staging *staging)
{
	mutex_lock(&staging->lock);
	staging->pack_failures++;
	pthread_cond_broadcast(&staging->pack_done);
	mutex_unlock(&staging->lock);
	release_writers(staging, true);
}

bool staging_wants_commit(struct staging *staging)
{
	HOLD(&staging->lock);
	return staging->for_commit_bytes >= COMMIT_BATCH;
}

bool staging_take_for_commit(struct staging *staging, struct list *chunks, struct list *lists)
{
	HOLD(&staging->lock);
	list_splice(lists, &staging->lists);
	staging->for_commit_bytes = 0;

	int64_t required = staging->required_id;
	uint64_t failures = staging->pack_failures;
	while (staging->packed_id < required && staging->pack_failures == failures) {
		staging->retry_now = true;
		packer_wake(staging->store->packer);
		cond_wait(&staging->pack_done, &staging->lock);
	}
	list_splice(chunks, &staging->chunks);
	return staging->packed_id >= required;
}

void staging_committed(struct staging *staging, struct list *objects)
{
	if (list_empty(objects))
		return;
	mutex_lock(&staging->lock);
	staging->generation++;
	for (struct list *link; (link = list_pop(objects));)
		discard(staging, CONTAINER_OF(link, struct staged, queue));
	mutex_unlock(&staging->lock);
	release_writers(staging, false);
}

void staging_commit_failed(struct staging *staging)
{
	release_writers(staging, true);
}
