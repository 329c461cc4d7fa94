/* bucket_internal.h - what bucket.c, bucket_list.c and bucket_xml.c share. */
#pragma once

#include "fs/store/remote/bucket.h"

/* bucket.c. `query` is sorted and escaped, since libcurl 7.88 signs it as it is. */
MUST_CHECK int bucket_query(struct bucket *bucket, const char *query, size_t limit,
                            struct buffer *out, struct error *err);
const char *bucket_full_key(const struct bucket *bucket, const char *key, struct buffer *out);

/* bucket_xml.c. Visits each element as it ends, by its path from the root such as
 * "/Error/Code", with the text that it has after its last child. -EBADMSG if it isn't XML. */
typedef int xml_visitor(void *context, const char *path, const char *text, struct error *err);
MUST_CHECK int xml_read(const struct buffer *document, xml_visitor *visit, void *context,
                        struct error *err);
