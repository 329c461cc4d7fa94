/* jsonrpc_input.c - reads lines from stdin in bounded memory. See jsonrpc.h. */
#include "tools/mcp/jsonrpc.h"

#include <stdio.h>
#include <string.h>

#define OUTLINE_MAX (4 * KIB)
#define BOM "\xef\xbb\xbf"

static void line_clear(struct jsonrpc_line *line)
{
	buffer_free(&line->text);
	buffer_free(&line->outline);
	*line = (struct jsonrpc_line){ 0 };
}

static void add_byte(struct jsonrpc_line *line, char byte)
{
	int64_t depth_before = line->scan.depth;
	json_scan_step(&line->scan, byte);
	if (MIN(depth_before, line->scan.depth) <= 1 && line->outline.size < OUTLINE_MAX)
		buffer_append(&line->outline, &byte, 1);
	if (++line->size <= JSONRPC_MESSAGE_MAX)
		buffer_append(&line->text, &byte, 1);
	else if (line->size == JSONRPC_MESSAGE_MAX + 1)
		buffer_free(&line->text);
	if (line->size == strlen(BOM) && strcmp(buffer_text(&line->text), BOM) == 0)
		line_clear(line);
}

bool jsonrpc_line_read(struct jsonrpc_line *line)
{
	for (int byte = 0; byte != EOF;) {
		line_clear(line);
		while ((byte = getc_unlocked(stdin)) != EOF && byte != '\n')
			add_byte(line, (char)byte);
		if (strspn(buffer_text(&line->text), " \t\r") < line->size)
			return true;
	}
	line_clear(line);
	return false;
}
