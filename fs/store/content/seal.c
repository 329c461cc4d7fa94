/* Computing content's SHA-256, and sealing content into a blob. */
#include "fs/base/cleanup.h"
#include "fs/store/content/chunk.h"
#include "fs/store/content/internal.h"
#include "fs/store/internal.h"

/* The bytes that one step of finalizing or verifying hashes. */
#define HASH_STEP (8 * MIB)

/* Hashing fewer bytes takes little longer than starting a thread. */
#define THREAD_FROM (256 * KIB)

void content_set_known_hash(struct content *content, const struct object *blob)
{
	content->known = (struct known_hash){ .valid = blob->hashed,
		                              .is_unverified = blob->is_unverified,
		                              .size = blob->size,
		                              .matches = blob->size };
	memcpy(content->known.sha256, blob->hash, SHA256_BYTES);
}

bool content_hash_is_known(const struct content *content)
{
	const struct known_hash *known = &content->known;
	return known->valid && !known->is_unverified && known->matches == known->size &&
	       known->size == content->size;
}

void content_invalidate_hash(struct content *content, uint64_t offset)
{
	content->known.matches = MIN(content->known.matches, offset);
	if (offset < content->hashed) {
		EVP_MD_CTX_free(TAKE(content->sha256));
		content->hashed = 0;
	}
}

static int hash_more(struct content *content, const void *data, size_t size, struct error *err)
{
	if (!content->sha256) {
		content->sha256 = EVP_MD_CTX_new();
		if (!content->sha256 || !EVP_DigestInit(content->sha256, EVP_sha256())) {
			EVP_MD_CTX_free(TAKE(content->sha256));
			return error_oom(err);
		}
	}
	EVP_DigestUpdate(content->sha256, data, size);
	content->hashed += size;
	return 0;
}

static size_t left_to_hash(const struct hashing *hashing)
{
	uint64_t at = hashing->content->hashed, start = hashing->range->start;
	return start <= at && at < start + hashing->size ? start + hashing->size - at : 0;
}

static void *hash_range(void *argument)
{
	struct hashing *hashing = argument;
	size_t left = left_to_hash(hashing);
	if (left > 0)
		hash_more(hashing->content, hashing->range->bytes.data + hashing->size - left, left,
		          NULL);
	return NULL;
}

void hashing_begin(struct hashing *hashing, struct content *content,
                   const struct dirty_range *range, size_t size)
{
	*hashing = (struct hashing){ .content = content, .range = range, .size = size };
	hashing->has_thread = left_to_hash(hashing) >= THREAD_FROM &&
	                      pthread_create(&hashing->thread, NULL, hash_range, hashing) == 0;
}

void hashing_end(struct hashing *hashing, size_t size)
{
	if (hashing->has_thread)
		pthread_join(hashing->thread, NULL);
	hashing->size = size;
	hash_range(hashing);
}

/* Leaves the running state as it is, so that an append needn't start again. */
static int finish_hash(struct content *content, unsigned char *out_hash, struct error *err)
{
	int rc = hash_more(content, "", 0, err);
	if (rc < 0)
		return rc;
	EVP_MD_CTX *copy = EVP_MD_CTX_new();
	bool done = copy && EVP_MD_CTX_copy_ex(copy, content->sha256) &&
	            EVP_DigestFinal_ex(copy, out_hash, NULL);
	EVP_MD_CTX_free(copy);
	return done ? 0 : error_oom(err);
}

static int hash_some(struct content *content, struct error *err)
{
	size_t block_size = MIN(content->size - content->hashed, 256 * KIB);
	AUTO_FREE void *block = malloc(block_size);
	if (!block)
		return error_oom(err);
	uint64_t end = MIN(content->size, content->hashed + HASH_STEP);
	int rc = 0;
	while (rc == 0 && content->hashed < end) {
		rc = content_read(content, content->hashed, block, block_size, err);
		if (rc > 0)
			rc = hash_more(content, block, (size_t)rc, err);
	}
	return rc;
}

static bool is_finalized(struct content *content)
{
	return (content->hashed == content->size || content_hash_is_known(content)) &&
	       !extent_map_find_fragmented(content->extent_map, false, &(uint64_t){ 0 });
}

int content_finalize_step(struct content *content, struct error *err)
{
	uint64_t start;
	int rc = content_flush_chunks(content, true, err);
	if (rc < 0)
		return rc;
	if (extent_map_find_fragmented(content->extent_map, false, &start)) {
		/* Defragmenting is optional, and needs room until the old chunks are collected. */
		if (store_admit(content->store, SPAN_BYTES, NULL) == 0)
			rc = content_defragment_span(content, start, err);
		else
			extent_map_mark_defragmented(content->extent_map, start);
	} else if (!is_finalized(content)) {
		rc = hash_some(content, err);
	}
	return rc < 0 ? rc : !is_finalized(content);
}

/* The chunk is pinned first, or it could be evicted just as we come to need it. */
static bool is_readable(struct content *content, const struct chunk_extent *extent)
{
	AUTO_BYTES struct bytes *plain = NULL;
	return pins_add(content->store->pins, extent->chunk, &content->pins) == 0 &&
	       chunk_load(content->store, extent->chunk, &plain, NULL) == 0 &&
	       (uint64_t)extent->skip + extent->size <= plain->size;
}

/* Our own chunks were just compared or hashed. Any other chunk of the duplicate must be read before
 * we give up good bytes for it. */
static bool is_intact(struct content *content, struct extent_map *duplicate)
{
	struct chunk_extent theirs, ours;
	int rc;
	for (uint64_t at = 0; (rc = extent_map_next(duplicate, at, &theirs, NULL)) > 0;
	     at = theirs.start + theirs.size) {
		bool shared = extent_map_next(content->extent_map, theirs.start, &ours, NULL) > 0 &&
		              ours.chunk == theirs.chunk;
		if (!shared && !is_readable(content, &theirs))
			return false;
	}
	return rc == 0;
}

/* Switches the content to the tenant's existing blob with the same hash, if there is one. Holes
 * must match too, or a file could gain or lose them by being equal to another. */
static bool share_duplicate(struct content *content, struct object *blob)
{
	int64_t id = blob_find(content->store, blob, &content->pins);
	struct extent_map *duplicate = NULL;
	struct object found;
	if (!id || extent_map_open(content->store, id, &found, &duplicate, NULL) < 0)
		return false;
	if (extent_map_allocated(duplicate) != extent_map_allocated(content->extent_map) ||
	    !is_intact(content, duplicate)) {
		extent_map_close(duplicate);
		return false;
	}
	extent_map_close(content->extent_map);
	content->extent_map = duplicate;
	blob->id = id;
	return true;
}

int content_seal(struct content *content, bool final, struct seal_result *out_result,
                 struct error *err)
{
	int rc = content_flush_chunks(content, true, err);
	if (rc < 0)
		return rc;
	struct object blob = {
		.kind = OBJECT_LIST,
		.tenant = content->tenant,
		.size = content->size,
		.hashed = final && is_finalized(content),
	};
	if (blob.hashed && content_hash_is_known(content))
		memcpy(blob.hash, content->known.sha256, SHA256_BYTES);
	else if (blob.hashed)
		rc = finish_hash(content, blob.hash, err);
	if (rc == 0 && !(blob.hashed && share_duplicate(content, &blob)))
		rc = extent_map_save(content->extent_map, &blob, &content->pins, err);
	if (rc < 0)
		return rc;
	if (blob.hashed)
		content_set_known_hash(content, &blob);
	*out_result = (struct seal_result){ blob.id, blob.hashed, content->pins };
	content->pins = (struct buffer){ 0 };
	return 0;
}

int content_verify_step(struct content *content, struct error *err)
{
	unsigned char found[SHA256_BYTES];
	if (content->hashed < content->size)
		return hash_some(content, err) ?: 1;
	int rc = finish_hash(content, found, err);
	if (rc == 0 && content->known.valid &&
	    memcmp(found, content->known.sha256, SHA256_BYTES) != 0)
		return error_msg(err, EIO,
		                 "the store is damaged: the bytes don't match their SHA-256");
	return rc;
}

uint64_t content_verified_bytes(const struct content *content)
{
	return content->hashed;
}
