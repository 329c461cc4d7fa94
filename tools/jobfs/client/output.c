#include "tools/jobfs/client/output.h"

#include <stdarg.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/text.h"

/* 17 digits, the default, would show 0.1 as 0.10000000000000001. */
#define JSON_STYLE (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

void output_message(const char *format, ...)
{
	char text[8192];
	va_list args;
	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	/* One write, so that the lines of parallel clients don't mix. */
	AUTO_BUFFER struct buffer line = { 0 };
	buffer_printf(&line, "jobfs: ");
	text_for_terminal(&line, text);
	buffer_append(&line, "\n", 1);
	if (io_write_all(STDERR_FILENO, line.data, line.size) < 0)
		return; /* there is nowhere to report the failure */
}

void output_message_bytes(const json_t *bytes)
{
	AUTO_FREE char *text = wire_to_bytes(bytes);
	if (text)
		output_message("%s", text);
}

void output_path(const char *path)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	printf("%s\n", isatty(STDOUT_FILENO) ? text_for_terminal(&shown, path) : path);
}

void output_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_STYLE | JSON_INDENT(2));
	printf("\n");
}

void output_json_inline(const json_t *value)
{
	json_dumpf(value, stdout, JSON_STYLE);
}

int output_check(struct error *err)
{
	return ferror(stdout) ? error_set(err, errno, "write to stdout") : 0;
}

int output_flush(struct error *err)
{
	(void)fflush(stdout);
	return output_check(err);
}
