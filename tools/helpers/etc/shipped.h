/* shipped.h - what dpkg's database says that the host's packages shipped.
 *
 * Ownership: the result of shipped_read() is a set, which json_decref() frees.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"

MUST_CHECK int shipped_read(json_t **out_shipped, struct error *err);

/* Whether a package has this path of /etc, whatever is there at present. */
bool shipped_has_path(const json_t *shipped, const char *path);

/* Whether a package shipped these bytes: in /etc, as a file that its scripts may copy there, or
 * through ucf. */
bool shipped_has_content(const json_t *shipped, const struct buffer *content);
