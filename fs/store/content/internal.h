/* internal.h - what content.c, ranges.c, read.c and seal.c share. */
#pragma once

#include <openssl/evp.h>
#include <pthread.h>

#include "fs/store/content/bytes.h"
#include "fs/store/content/content.h"
#include "fs/store/content/dirty.h"
#include "fs/store/content/extent_map.h"

/* The hash of a blob whose first `matches` bytes are this content's too. It spares a file that is
 * unchanged, or a copy, from being read again. */
struct known_hash {
	bool valid, is_unverified;
	unsigned char sha256[SHA256_BYTES];
	uint64_t size, matches;
};

struct content {
	struct store *store;
	int64_t tenant;
	uint64_t size;
	struct extent_map *extent_map;
	struct dirty dirty;              /* newer than the extent map */
	size_t pending_bytes;            /* the dirty bytes that the capacity has counted */
	struct chunk_extent tail_extent; /* was cut where the file then ended; size 0 for none */
	struct buffer pins;              /* of all that was put since the last seal */

	EVP_MD_CTX *sha256; /* has seen the first `hashed` bytes; NULL until needed */
	uint64_t hashed;
	struct known_hash known;

	bool is_streamed;
	int64_t held_id; /* the chunk that a stream has got to */
	struct bytes *held;

	/* The current run of sequential reads, which sets how far to read ahead in the bucket. */
	uint64_t run_end, run_bytes;
	bool is_local_only; /* it fetches nothing */
};

/* content.c */
MUST_CHECK int content_defragment_span(struct content *content, uint64_t start, struct error *err);

/* seal.c */
void content_set_known_hash(struct content *content, const struct object *blob);
bool content_hash_is_known(const struct content *content);
/* The bytes from `offset` on have changed. */
void content_invalidate_hash(struct content *content, uint64_t offset);

/* Hashes a dirty range while it is cut into chunks. SHA-256 takes as long as all else that is done
 * to a chunk, so a long range gets a thread for it.
 *
 * From hashing_begin() to hashing_end() the range must stay as it is, and the content's `sha256`
 * and `hashed` belong to that thread. Each call advances the hash over the range's first `size`
 * bytes, provided that the hash has reached the range. Where that fails, finalizing reads the bytes
 * again.
 */
struct hashing {
	struct content *content;
	const struct dirty_range *range;
	size_t size;
	bool has_thread;
	pthread_t thread;
};

void hashing_begin(struct hashing *hashing, struct content *content,
                   const struct dirty_range *range, size_t size);
void hashing_end(struct hashing *hashing, size_t size);
