/* bytes.h - a reference-counted, immutable run of bytes that threads can share. */
#pragma once

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/macros.h"

struct bytes {
	_Atomic size_t refs;
	size_t size;
	unsigned char data[];
};

/* Copies `data` or, if it is NULL, leaves the bytes to be filled. Returns NULL for no memory. */
static inline struct bytes *bytes_new(const void *data, size_t size)
{
	struct bytes *bytes = malloc(sizeof(*bytes) + size);
	if (!bytes)
		return NULL;
	atomic_init(&bytes->refs, 1);
	bytes->size = size;
	if (data)
		memcpy(bytes->data, data, size);
	return bytes;
}

/* bytes_ref() and bytes_drop() accept NULL bytes. */
static inline struct bytes *bytes_ref(struct bytes *bytes)
{
	if (bytes)
		bytes->refs++;
	return bytes;
}

static inline void bytes_drop(struct bytes **bytes)
{
	if (*bytes && --(*bytes)->refs == 0)
		free(*bytes);
	*bytes = NULL;
}

#define AUTO_BYTES CLEANUP(bytes_drop)
