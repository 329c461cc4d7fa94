/* targets.h - the fuzz targets, one for each parser of bytes that a stranger chose.
 *
 * A target takes any bytes, which have no NUL after them, and aborts if the parser breaks a promise
 * of its header. A new one needs a line in FUZZ_TARGETS and a folder in seeds/.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"

/* clang-format off */
#define FUZZ_TARGETS(X) \
	X(account) X(client_hello) X(dns) X(http_message) X(image) X(image_stream) X(index) \
	X(json) X(manifest) X(multipart) X(pattern) X(policy) X(range) X(target) X(units) \
	X(wire) X(xml)
/* clang-format on */

typedef void fuzz_target_fn(const char *data, size_t size);

#define DECLARE_TARGET(name) fuzz_target_fn fuzz_##name;
FUZZ_TARGETS(DECLARE_TARGET)

/* Aborts if there is no target of that name. */
fuzz_target_fn *fuzz_find_target(const char *name);

/* Like assert(), but in every build. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* The bytes up to the first NUL, as a string to free. */
char *fuzz_string(const char *data, size_t size);

/* A socket from which the bytes can be read, and then the end. The caller closes it. */
int fuzz_socket(const char *data, size_t size);

bool fuzz_equal(const struct buffer *buffer, const char *data, size_t size);
