/* chunker.h - where content is cut into chunks.
 *
 * A cut depends only on the 64 bytes before it, so an insertion moves no cut but its own
 * neighbours'. Changing these rules keeps stores readable, but new content would share nothing
 * with old.
 */
#pragma once

#include "fs/base/macros.h"

/* The mean is 128 KiB. */
#define CHUNK_MIN (64 * KIB)
#define CHUNK_MAX (384 * KIB)

/* The size of the first chunk. If `size` is below CHUNK_MAX, more bytes could move the cut. */
size_t chunker_cut(const unsigned char *data, size_t size);
