/* json.h - reading an object's members, converting between JSON and bytes, and repairing JSON.
 *
 * A member of the wrong type counts as missing, as does every member of a NULL `object`.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"

/* Returns NULL if the member is missing. The string lives as long as the member. */
static inline const char *json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline const char *json_get_text_or_empty(const json_t *object, const char *key)
{
	return json_get_text(object, key) ?: "";
}

/* Returns 0 if the member is missing. */
static inline json_int_t json_get_integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* Returns 0 if the member is missing or negative. */
static inline uint64_t json_get_count(const json_t *object, const char *key)
{
	json_int_t count = json_get_integer(object, key);
	return (uint64_t)MAX(count, 0);
}

static inline bool json_get_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

/* Makes a JSON string, replacing each byte that isn't UTF-8 with U+FFFD. NULL for no memory. */
json_t *text_to_json(const char *bytes);

/* `flags` are those of json_dumps(). False if `value` can't be written, or without memory. */
bool buffer_append_json(struct buffer *out, const json_t *value, size_t flags);

/* Appends `text`, which needn't end in a NUL, to `out`, rewriting the few things that programs put
 * in JSON and for which jansson would refuse the whole document. Lines keep their numbers.
 *
 *   in a string   a NUL, escaped or not, or half of a surrogate pair   becomes U+FFFD
 *                 a raw control character other than a line ending     is escaped
 *   elsewhere     NaN, which Python writes for a missing value         becomes null
 *                 a NUL or Ctrl-Z                                      becomes a space
 *
 * Returns the first line on which a character became U+FFFD, or 0 if none did. */
size_t json_repair(const char *text, size_t size, struct buffer *out);

/* As json_loadb(), but an escaped NUL or half of a surrogate pair, which JSON allows, becomes
 * U+FFFD. `out_was_replaced` may be NULL. */
json_t *json_load_replacing(const char *text, size_t size, bool *out_was_replaced,
                            json_error_t *out_fault);
