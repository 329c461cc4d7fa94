/* blob_reader.h - reads a part of a file once, decompresses it, and checks its digests on the way.
 *
 * The content says how it is compressed: with gzip, zstd, xz or bzip2, or not at all.
 *
 * Ownership: a reader borrows its blob and its allowance until blob_reader_close().
 */
#pragma once

#include "tools/helpers/unpacker/digest.h"

struct file_range {
	int fd;
	uint64_t offset, size;
};

/* Reads exactly `size` bytes at `offset` in the range. */
MUST_CHECK int file_range_read(const struct file_range *range, uint64_t offset, void *bytes,
                               size_t size, struct error *err);

struct source_blob {
	struct file_range range;
	struct oci_digest digest;  /* of the bytes as they are stored; may be none */
	struct oci_digest diff_id; /* of the decompressed bytes; may be none */
};

/* How many bytes a source may unpack to. */
struct allowance {
	uint64_t used, limit;
};

MUST_CHECK int allowance_charge(struct allowance *allowance, uint64_t size, struct error *err);

struct blob_reader;

/* The decompressed bytes are charged to `allowance`. */
MUST_CHECK int blob_reader_open(const struct source_blob *blob, struct allowance *allowance,
                                struct blob_reader **out_reader, struct error *err);
void blob_reader_close(struct blob_reader **reader);

#define AUTO_BLOB_READER CLEANUP(blob_reader_close)

/* Gives the next bytes, which last until the next call, and returns their number: 0 at the end. */
MUST_CHECK int blob_reader_next(struct blob_reader *reader, const void **out_bytes,
                                struct error *err);

/* Both are known once blob_reader_next() has been called. The position counts stored bytes. */
bool blob_reader_is_compressed(const struct blob_reader *reader);
uint64_t blob_reader_position(const struct blob_reader *reader);

/* Reads the rest and checks the digests. `rc` is how the reading went so far, and is returned
 * unless a wrong digest explains it better. Call it once. */
MUST_CHECK int blob_reader_finish(struct blob_reader *reader, int rc, struct error *err);
