/* progress_line.c - shows the daemon's progress on a terminal. See output.h. */
#include "tools/jobfs/client/output.h"

#include <stdio.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"

/* Overwrites the line with spaces, not escape sequences, so that any terminal can show it. */
void progress_line_draw(struct progress_line *progress_line, const json_t *progress)
{
	if (!isatty(STDERR_FILENO))
		return;
	double done = json_number_value(json_object_get(progress, "done"));
	double total = json_number_value(json_object_get(progress, "total"));
	AUTO_BUFFER struct buffer line = { 0 };
	text_for_terminal(&line, json_get_text_or_empty(progress, "step"));
	if (total > 0)
		buffer_printf(&line, ": %d%%", (int)(100 * MIN(done / total, 1)));
	else
		buffer_printf(&line, "...");
	progress_line->width = MAX(progress_line->width, (int)line.size);
	(void)fprintf(stderr, "\r%-*s", progress_line->width, buffer_text(&line));
}

void progress_line_clear(struct progress_line *progress_line)
{
	if (progress_line->width > 0)
		(void)fprintf(stderr, "\r%*s\r", progress_line->width, "");
	progress_line->width = 0;
}
