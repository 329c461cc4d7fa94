/* staging.h - chunks and lists on their way to the disk.
 *
 * A large chunk waits for the packer and then for the committer; a small one or a list only for
 * the committer. See fs/store/internal.h for the invariants.
 *
 * Locking: any thread may call. Nothing is called back under staging's lock.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/list.h"
#include "fs/base/map.h"
#include "fs/store/content/object.h"
#include "fs/store/store.h"

/* A stored chunk up to this size lives in jobs.db, where it is durable after one sync and its
 * room is used again at once. Larger ones would be written twice there, so they go to packs. */
#define INLINE_MAX (32 * KIB)

struct staging;

struct staged {
	struct object object;
	/* Whoever took the object from staging may walk this list, and read the object. */
	struct list queue;
	struct map_link by_id, by_hash;
};

/* NULL for no memory. Ids continue after `last_id`. */
struct staging *staging_new(struct store *store, int64_t last_id);
void staging_free(struct staging *staging);

/* A count that changes whenever objects leave for jobs.db. */
uint64_t staging_generation(struct staging *staging);

/* Stages the object, gives it an id and pins it. If `generation` isn't NULL, returns -EAGAIN when
 * the caller may have missed a duplicate: one was staged, or objects have left for jobs.db, since
 * the caller read the generation and searched. */
MUST_CHECK int staging_add(struct staging *staging, struct object *object,
                           const uint64_t *generation, struct buffer *pins);

/* Gives a new, pinned id for a row that the caller writes itself. It fails only with -ENOMEM. */
MUST_CHECK int staging_take_id(struct staging *staging, struct buffer *pins, int64_t *out_id);

/* Says that a list which names this chunk is about to be added. */
void staging_require(struct staging *staging, int64_t chunk);

/* If the object is staged, gives a copy of it, for the caller to clear. */
bool staging_get(struct staging *staging, int64_t id, struct object *out_object);

/* The id of a staged object with the same kind, tenant, hash and size; 0 if there is none. */
int64_t staging_find(struct staging *staging, const struct object *like);

/* Whether a chunk that has no row yet is in this pack. */
bool staging_uses_pack(struct staging *staging, int64_t pack);

/* For the packer. staging_take_for_pack() returns whether there are chunks to write now. If
 * `chunks` is empty, it moves a batch there, which stays with the caller until staging_packed().
 * After staging_pack_failed() the caller passes the same chunks again, and they are to be written
 * once `is_retry_due` or a commit waits for them. */
bool staging_take_for_pack(struct staging *staging, struct list *chunks, bool is_retry_due);
void staging_packed(struct staging *staging, struct list *chunks, int64_t pack, int64_t offset);
void staging_pack_failed(struct staging *staging);

/* For the committer. staging_wants_commit() says that so much has gathered that a commit should
 * start at once. staging_take_for_commit() waits for the packer to write the chunks that the lists
 * name, and returns false if that failed. The objects stay with the caller until
 * staging_committed(). After a failure, staging_commit_failed() lets waiting writers go on. */
bool staging_wants_commit(struct staging *staging);
bool staging_take_for_commit(struct staging *staging, struct list *chunks, struct list *lists);
void staging_committed(struct staging *staging, struct list *objects);
void staging_commit_failed(struct staging *staging);
