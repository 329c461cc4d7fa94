/* content.h - the bytes of one file while it is open: a blob, and what was written since.
 *
 * Written bytes are buffered, then cut into chunks, and become part of a new blob when the content
 * is sealed. The work follows the bytes that changed; only the SHA-256 may need a whole pass, and
 * not even that for a file that was written in order.
 *
 * Ownership: content_open() hands you the content and content_close() ends it; NULL is fine.
 *            The blob that it was opened from, or last sealed to, must stay in a committed inode
 *            or pinned for that long.
 * Locking:   one thread at a time. Nothing here waits for a commit, and only reading a pushed job's
 *            content waits for the bucket.
 */
#pragma once

#include "fs/store/content/fetch_set.h"
#include "fs/store/content/pins.h"
#include "fs/store/store.h"

/* The largest file, as on ext4. A file's top list takes 2 MiB for each TiB of data, and is written
 * at each sync. */
#define CONTENT_SIZE_MAX (16384 * GIB)
/* Defragmenting fills holes below this size with zeros, or a span could stay fragmented for good.
 */
#define HOLE_MIN (4 * KIB)

struct content;

struct seal_result {
	int64_t blob;
	bool hashed;
	struct buffer pins; /* to hand to the commit that stores `blob` in an inode */
};

/* Blob 0 is empty. */
MUST_CHECK int content_open(struct store *store, int64_t tenant, int64_t blob,
                            struct content **out_content, struct error *err);
void content_close(struct content *content);

uint64_t content_size(const struct content *content);
uint64_t content_allocated(const struct content *content); /* the size less the holes */
size_t content_buffered(const struct content *content);    /* what it holds in memory */

/* Marks content that is read once, in order. It then holds its current chunk itself, so it pushes
 * nothing out of the store's cache, and its bytes pass through memory that the CPU has cached. */
void content_set_streaming(struct content *content);

/* Forbids fetching: reading what only the bucket has then fails with -ENODATA. */
void content_set_local_only(struct content *content);

/* Returns the count of bytes read, which is short only at the end. */
MUST_CHECK int content_read(struct content *content, uint64_t offset, void *out, size_t size,
                            struct error *err);

/* As content_read(), but instead of waiting for the bucket it returns -EAGAIN, with no description.
 * The caller then passes `fetch_set` to fetch_set_fetch(), and calls again. */
MUST_CHECK int content_read_local(struct content *content, uint64_t offset, void *out, size_t size,
                                  struct fetch_set *fetch_set, struct error *err);

/* As SEEK_HOLE or SEEK_DATA: gives the first offset from `offset` on that is in a hole, or that
 * isn't. The end of the file is a hole. -ENXIO if there is none. */
MUST_CHECK int content_seek(struct content *content, uint64_t offset, bool hole,
                            uint64_t *out_offset, struct error *err);

/* A write only buffers, so it is quick. Call content_flush_chunks() once content_needs_flush(). */
MUST_CHECK int content_write(struct content *content, uint64_t offset, const void *data,
                             size_t size, struct error *err);
MUST_CHECK int content_truncate(struct content *content, uint64_t size, struct error *err);

/* Makes a hole, and never changes the size. After a failure a part of it may be made. */
MUST_CHECK int content_punch(struct content *content, uint64_t offset, uint64_t size,
                             struct error *err);

/* A part of a file by reference, to put into another file without moving a byte. The range may be
 * shorter than was asked for, and is empty only at the end of the file. content_get_range() fails
 * with -EXDEV if some of it is only in the bucket. shared_range_free() takes NULL. */
struct shared_range;

MUST_CHECK int content_get_range(struct content *content, uint64_t offset, uint64_t size,
                                 struct shared_range **out_range, struct error *err);
uint64_t shared_range_size(const struct shared_range *shared_range);
/* About how many bytes the range's list takes in the store. */
size_t shared_range_list_bytes(const struct shared_range *shared_range);
void shared_range_free(struct shared_range *shared_range);

/* Has the effect of content_write() with the range's bytes. -EXDEV for another tenant's range, or
 * where the bytes are better copied. After a failure a part of the range may be in place, or be a
 * hole. */
MUST_CHECK int content_put_range(struct content *content, uint64_t offset,
                                 struct shared_range *shared_range, struct error *err);

bool content_needs_flush(const struct content *content);

/* Cuts buffered bytes into chunks: `all` of them, or those that later writes are unlikely to
 * extend. After a failure the rest stay buffered. */
MUST_CHECK int content_flush_chunks(struct content *content, bool all, struct error *err);

/* Does a few milliseconds of defragmenting or hashing, so that a seal can have its SHA-256. Returns
 * 1 while more remains. */
MUST_CHECK int content_finalize_step(struct content *content, struct error *err);

/* Makes a blob of the content as it is now. With `final`, if content_finalize_step() has nothing
 * left to do, the blob has its SHA-256, and is the tenant's existing one if there is one. */
MUST_CHECK int content_seal(struct content *content, bool final, struct seal_result *out_result,
                            struct error *err);

/* Verifies content that was just opened: reads some more of it, and at the end compares it with its
 * blob's SHA-256, if the blob has one. Returns 1 while more remains, and -EIO for damage. */
MUST_CHECK int content_verify_step(struct content *content, struct error *err);
uint64_t content_verified_bytes(const struct content *content); /* read so far */

struct blob_info {
	bool hashed;
	unsigned char sha256[32];
	char type[128]; /* as blob_put_type() last committed it, or "" */
};

MUST_CHECK int blob_describe(struct store *store, int64_t blob, struct blob_info *out_info,
                             struct error *err);
void blob_put_type(struct batch *batch, int64_t blob, const char *type);

/* Pins a blob that is safe from collection now, so that it stays safe until the pins are released.
 */
MUST_CHECK int blob_pin(struct store *store, int64_t blob, struct buffer *pins, struct error *err);
void blob_unpin_all(struct store *store, struct buffer *pins);
