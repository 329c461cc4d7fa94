#include "tools/jobfs/client/output.h"

#include <stdio.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/text.h"

/* With spaces and no escape sequences, which any terminal understands. */
void meter_draw(struct meter *meter, const json_t *progress)
{
	if (!isatty(STDERR_FILENO))
		return;
	double done = json_number_value(json_object_get(progress, "done"));
	double total = json_number_value(json_object_get(progress, "total"));
	AUTO_BUFFER struct buffer line = { 0 };
	text_for_terminal(&line, text_or_empty(progress, "step"));
	if (total > 0)
		buffer_printf(&line, ": %d%%", (int)(100 * MIN(done / total, 1)));
	else
		buffer_printf(&line, "...");
	meter->width = MAX(meter->width, (int)line.size);
	(void)fprintf(stderr, "\r%-*s", meter->width, buffer_text(&line));
}

void meter_clear(struct meter *meter)
{
	if (meter->width > 0)
		(void)fprintf(stderr, "\r%*s\r", meter->width, "");
	meter->width = 0;
}
