/* control_chars.c - keeps control characters out of a report, which may be printed to a
 * terminal. */
#include <string.h>

#include "tools/helpers/markdown/internal.h"

#define ESC '\x1b'

static const char *skip_range(const char *text, char first, char last)
{
	while (*text >= first && *text <= last)
		text++;
	return text;
}

/* Returns the end of a control string, such as a window title or a hyperlink, or NULL if it has no
 * terminator on its line. */
static const char *skip_control_string(const char *text)
{
	while ((unsigned char)*text >= ' ')
		text++;
	if (*text == '\a')
		return text + 1;
	return text[0] == ESC && text[1] == '\\' ? text + 2 : NULL;
}

/* The end of the ECMA-48 escape sequence at `text`, or NULL if no whole one starts there. */
static const char *skip_escape_sequence(const char *text)
{
	if (text[0] != ESC || text[1] == '\0')
		return NULL;
	if (strchr("]PX^_", text[1]))
		return skip_control_string(text + 2);
	const char *last = text[1] == '[' ? skip_range(text + 2, '0', '?') : text + 1;
	last = skip_range(last, ' ', '/');
	return *last >= '0' && *last <= '~' ? last + 1 : NULL;
}

/* The size of the control character at `text`; 0 for white space and any other character. */
static size_t control_size(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;
	if (bytes[0] == 0xc2)
		return bytes[1] >= 0x80 && bytes[1] <= 0x9f ? 2 : 0;
	return (bytes[0] < ' ' && !strchr("\t\n\f\r", bytes[0])) || bytes[0] == 0x7f;
}

static char *clean(const char *text, bool drops_sequences)
{
	struct buffer out = { 0 };
	while (*text) {
		const char *end = drops_sequences ? skip_escape_sequence(text) : NULL;
		size_t size = control_size(text);
		if (!end)
			buffer_append(&out, size ? "\xef\xbf\xbd" : text, size ? 3 : 1);
		text = end ?: text + MAX(size, 1);
	}
	char *result = buffer_take(&out);
	if (!result)
		abort();
	return result;
}

char *markdown_sanitize_input(const char *text)
{
	return clean(text, true);
}

char *markdown_sanitize_output(const char *text)
{
	return clean(text, false);
}
