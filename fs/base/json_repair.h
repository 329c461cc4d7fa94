/* json_repair.h - rewrites the few things that programs put in JSON and for which jansson would
 * refuse the whole document. */
#pragma once

#include "fs/base/buffer.h"

/* Appends `text`, which needn't end in a NUL, to `out`. Lines keep their numbers.
 *
 *   in a string   a NUL, escaped or not, or half of a surrogate pair   becomes U+FFFD
 *                 a raw control character other than a line ending     is escaped
 *   elsewhere     NaN, which Python writes for a missing value         becomes null
 *                 a NUL or Ctrl-Z                                      becomes a space
 *
 * Returns the first line on which a character became U+FFFD, or 0 if none did. */
size_t json_repair(const char *text, size_t size, struct buffer *out);
