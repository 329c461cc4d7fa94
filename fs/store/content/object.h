/* object.h - a chunk or a list, the same whether it is staged or has its row. */
#pragma once

#include "fs/store/content/bytes.h"

enum {
	SHA256_BYTES = 32,
	XXH3_BYTES = 16
};

enum object_kind {
	OBJECT_CHUNK,
	OBJECT_LIST
};
enum codec {
	CODEC_PLAIN,
	CODEC_ZSTD
};

struct object {
	int64_t id;
	int64_t tenant;
	enum object_kind kind;
	bool hashed;                      /* false only for a list */
	unsigned char hash[SHA256_BYTES]; /* a chunk's XXH3-128 and zeros, or a blob's SHA-256 */
	uint64_t size;                    /* of the content that it stands for */
	struct bytes *data;               /* a list's items; a chunk as stored, or NULL if packed */

	/* Only for a list. */
	int depth;
	bool is_unverified; /* its hash is from another host, so no other blob may rely on it */

	/* Only for a chunk. */
	enum codec codec;
	size_t stored_size;
	int64_t pack; /* 0 unless it is in a pack */
	int64_t pack_offset;
};

static inline void object_clear(struct object *object)
{
	bytes_drop(&object->data);
}

#define AUTO_OBJECT CLEANUP(object_clear)
