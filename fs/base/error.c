#include "fs/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_clause(struct error *err, const char *clause)
{
	size_t used = strlen(err->text);
	(void)snprintf(err->text + used, sizeof(err->text) - used, ": %s", clause);
}

void error_describe(struct error *err, int code, bool add_reason, const char *format, ...)
{
	if (!err)
		return;
	va_list args;
	va_start(args, format);
	(void)vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
	err->code = code;
	if (add_reason) {
		char scratch[128];
		append_clause(err, strerror_r(code, scratch, sizeof(scratch)));
	}
}

void error_prepend(struct error *err, const char *format, ...)
{
	if (!err)
		return;
	struct error cause = *err;
	va_list args;
	va_start(args, format);
	(void)vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);
	append_clause(err, cause.text);
}
