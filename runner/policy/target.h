/* target.h - a request's target in the one form that is both judged and sent upstream. Pure. */
#pragma once

#include "fs/base/error.h"

enum {
	HTTP_TARGET_MAX = 16384, /* bytes of a normalized path and query together */
};

struct http_target {
	char text[HTTP_TARGET_MAX + 1]; /* the path, then "?" and the query if there was one */
	size_t path_size;
	bool encoded_slash; /* the path has %2F, which only some endpoints allow */
};

/* Takes the origin form, "/path?query". In the path, letters, digits and -._~ lose their escapes,
 * other escapes go to upper case, bytes that need one get it, and a run of slashes becomes one.
 * The query only gets escapes that it needs. -EINVAL says what servers could read in more than one
 * way: a dot segment, a backslash, a semicolon, a control character, a fragment or a broken escape.
 * -ENAMETOOLONG is for more than HTTP_TARGET_MAX. No error quotes the target, and after one
 * `out_target` holds nothing of use. */
MUST_CHECK int http_target_normalize(const char *text, size_t size, struct http_target *out_target,
                                     struct error *err);
