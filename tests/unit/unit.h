/* unit.h - cmocka, and assertions for the error convention. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "fs/base/error.h"

static inline void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static inline void assert_succeeded(int rc, const struct error *err)
{
	if (rc < 0)
		fail_msg("failed: %s", err->text);
}

static inline void assert_refused(int rc, const struct error *err, const char *words)
{
	if (rc >= 0)
		fail_msg("succeeded, where \"%s\" was expected", words);
	assert_int_equal(rc, -err->code);
	assert_contains(err->text, words);
}
