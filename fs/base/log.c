#include "fs/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"
#include "fs/base/units.h"

enum {
	LINES_PER_SECOND = 10
};

static bool within_rate(void)
{
	static MUTEX(RANK_LOG) mutex;
	static int64_t second;
	static unsigned lines;

	HOLD(&mutex);
	int64_t now = clock_steady() / SECOND;
	if (now != second)
		lines = 0;
	second = now;
	return ++lines <= LINES_PER_SECOND;
}

void log_line(const char *format, ...)
{
	if (!within_rate())
		return;
	char text[2048];
	va_list args;
	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	AUTO_BUFFER struct buffer safe = { 0 };
	(void)fprintf(stderr, "%s %s\n", time_format(clock_wall()).text,
	              text_for_terminal(&safe, text));
}
