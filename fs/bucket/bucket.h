/* bucket.h - the five requests that we make of an S3 bucket. Keys are below its prefix.
 *
 * A request that fails in a transient way is made three times. -EHOSTUNREACH is any failure
 * that isn't about one object: the network, the server, or our credentials.
 *
 * Ownership: bucket_open() hands you the bucket and bucket_close() ends it; NULL is fine. It
 *            borrows its address, and the AWS_* variables of the environment.
 * Locking:   any thread may call that is free to wait.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/bucket/address.h"

struct bucket;

MUST_CHECK int bucket_open(const struct bucket_address *address, struct bucket **out_bucket,
                           struct error *err);
void bucket_close(struct bucket *bucket);

/* From now on every request fails with -ECANCELED, those under way within a second. */
void bucket_interrupt(struct bucket *bucket);

/* Fails with -ECANCELED after bucket_interrupt(). It is for long work between two requests. */
MUST_CHECK int bucket_check_cancelled(struct bucket *bucket, struct error *err);

/* Returns seconds since 1970 by the server's clock, which is the one that all hosts share. Our own
 * clock stands in until the server has answered. */
int64_t bucket_time(struct bucket *bucket);

/* Writes an object, but never replaces one. Finding the key taken is a success, since no key has
 * two meanings. The server checks the bytes against the signed SHA-256. */
MUST_CHECK int bucket_put(struct bucket *bucket, const char *key, const void *bytes, size_t size,
                          struct error *err);

/* Whether a GET failed because of its one object: the object is missing, is longer than the limit,
 * lacks the range, or is denied to us. */
static inline bool bucket_is_object_error(int rc)
{
	return rc == -ENOENT || rc == -EBADMSG || rc == -EACCES;
}

/* Both GETs append to `out`. `deadline` is steady, and may be NEVER. */
MUST_CHECK int bucket_get(struct bucket *bucket, const char *key, size_t limit, struct buffer *out,
                          struct error *err);
MUST_CHECK int bucket_get_range(struct bucket *bucket, const char *key, uint64_t offset,
                                size_t size, int64_t deadline, struct buffer *out,
                                struct error *err);

/* Returns 1 if the object exists, and 0 if not. */
MUST_CHECK int bucket_has(struct bucket *bucket, const char *key, struct error *err);

/* Deleting an object that doesn't exist is a success. */
MUST_CHECK int bucket_delete(struct bucket *bucket, const char *key, struct error *err);

struct bucket_item {
	const char *name; /* below the folder */
	uint64_t bytes;
	int64_t written_at; /* as bucket_time() */
};

typedef int bucket_visitor(void *context, const struct bucket_item *item, struct error *err);

/* Visits the objects whose key is `folder` and a name above `after`, in the order of their bytes.
 */
MUST_CHECK int bucket_list(struct bucket *bucket, const char *folder, const char *after,
                           bucket_visitor *visit, void *context, struct error *err);

/* The rest is private to bucket.c, bucket_list.c and bucket_xml.c. */

/* bucket.c. `query` is sorted and escaped, since libcurl 7.88 signs it as it is. */
MUST_CHECK int bucket_query(struct bucket *bucket, const char *query, size_t limit,
                            struct buffer *out, struct error *err);
const char *bucket_full_key(const struct bucket *bucket, const char *key, struct buffer *out);

/* bucket_xml.c. Visits each element as it ends, by its path from the root such as
 * "/Error/Code", with the text that it has after its last child. -EBADMSG if it isn't XML. */
typedef int xml_visitor(void *context, const char *path, const char *text, struct error *err);
MUST_CHECK int xml_read(const struct buffer *document, xml_visitor *visit, void *context,
                        struct error *err);
