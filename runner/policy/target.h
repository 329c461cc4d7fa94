/* target.h - a request's target in the one form that is both evaluated and sent upstream. Any
 * thread may call. */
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

/* Normalizes a target in origin form, "/path?query". In the path, letters, digits and -._~ lose
 * their escapes, other escapes go to upper case, bytes that need an escape get one, and a run of
 * slashes becomes one. The query only gets the escapes that it needs. Fails with -EINVAL for what
 * servers could read in more than one way: a dot segment, a backslash, a semicolon, a control
 * character, a fragment or a broken escape. Fails with -ENAMETOOLONG past HTTP_TARGET_MAX. No error
 * quotes the target, and after an error `out_target` holds nothing of use. */
MUST_CHECK int http_target_normalize(const char *text, size_t size, struct http_target *out_target,
                                     struct error *err);
