/* error.h - the one error convention.
 *
 * A call that can fail returns 0 (or a count) on success and a negative errno on failure, and
 * describes the failure in a `struct error` on its caller's stack, so reporting never allocates.
 * A NULL `err` skips the description. out_* arguments are written only on success.
 * The text may quote a user's bytes: whoever prints it makes it safe (see text.h).
 */
#pragma once

#include <errno.h>

#include "fs/base/macros.h"

struct error {
	int code;        /* positive errno */
	char text[1024]; /* one line; longer text is cut */
};

/* These two functions implement the macros below. */
void error_describe(struct error *err, int code, bool add_reason, const char *format, ...)
	PRINTF_LIKE(4, 5);
void error_prepend(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* The interface is macros so that the compiler and the linter see that the result is negative. */
#define ERROR_RESULT(err, code, add_reason, ...)                                                   \
	({                                                                                         \
		int code_ = (code);                                                                \
		error_describe((err), code_, (add_reason), __VA_ARGS__);                           \
		error_negate(code_);                                                               \
	})

static inline int error_negate(int code)
{
	int rc = -code;
	return rc < 0 ? rc : -EIO;
}

/* Describes a failure and appends the errno's text, as in "open 'x': No such file or directory".
 * Returns -code. */
#define error_set(err, code, ...) ERROR_RESULT(err, code, true, __VA_ARGS__)

/* As error_set(), for a text that already says why. */
#define error_msg(err, code, ...) ERROR_RESULT(err, code, false, __VA_ARGS__)

#define error_oom(err) error_msg(err, ENOMEM, "out of memory")

/* Puts context before the text of a failure that was already described. Returns rc. */
#define error_wrap(err, rc, ...) (error_prepend((err), __VA_ARGS__), (rc))

/* Changes the errno of a failure that was already described. Returns -code. */
static inline int error_recode(struct error *err, int code)
{
	if (err)
		err->code = code;
	return error_negate(code);
}
