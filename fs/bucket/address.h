/* address.h - where a bucket is, as the settings spell it. */
#pragma once

#include "fs/base/error.h"

/* Each field has only characters that a URL and a signature take without escaping. */
struct bucket_address {
	char *endpoint; /* a URL with no path */
	char *name;
	char *prefix; /* with no slash at either end; may be NULL */
	char *region; /* NULL for the environment's */
};

/* Each parser checks `text` and sets the char * at `field`. A word is a bucket's name or a region.
 */
MUST_CHECK int bucket_address_parse_endpoint(const char *text, void *field, struct error *err);
MUST_CHECK int bucket_address_parse_word(const char *text, void *field, struct error *err);
MUST_CHECK int bucket_address_parse_prefix(const char *text, void *field, struct error *err);

void bucket_address_free(struct bucket_address *address);
