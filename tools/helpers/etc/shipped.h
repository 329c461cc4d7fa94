/* shipped.h - what dpkg's database says that the host's packages shipped.
 *
 * Ownership: what shipped_read() allocates lasts until the process exits.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

enum {
	SUM_BUCKETS = 256
};

/* Start one with zeros. */
struct shipped {
	json_t *names; /* a set of paths, and of the packages that ask debconf questions */
	struct buffer sums[SUM_BUCKETS]; /* in hex; too many for a JSON object to take quickly */
};

MUST_CHECK int shipped_read(struct shipped *shipped, struct error *err);

/* Whether a package has this path of /etc, whatever is there at present. */
bool shipped_has_path(const struct shipped *shipped, const char *path);

/* Whether a package shipped these bytes: in /etc, as a file that its scripts may copy there, or
 * through ucf. */
bool shipped_has_content(const struct shipped *shipped, const struct buffer *content);
