#include "fs/base/json.h"

#include "fs/base/text.h"

json_t *text_to_json(const char *bytes)
{
	AUTO_BUFFER struct buffer text = { 0 };
	text_as_utf8(&text, bytes);
	return text.failed ? NULL : json_string(buffer_text(&text));
}

static int append_piece(const char *bytes, size_t size, void *out)
{
	return buffer_append(out, bytes, size) ? 0 : -1;
}

bool buffer_append_json(struct buffer *out, const json_t *value, size_t flags)
{
	return json_dump_callback(value, append_piece, out, flags) == 0;
}
