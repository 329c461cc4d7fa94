#include "tools/mcp/tool_result.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/encoding.h"
#include "fs/base/json.h"

json_t *tool_result_string(const char *bytes, size_t size)
{
	AUTO_BUFFER struct buffer copy = { 0 };
	if (!buffer_append(&copy, bytes, size))
		return NULL;
	for (size_t i = 0; i < size; i++)
		if (!copy.data[i])
			copy.data[i] = '\xff';
	return text_to_json(buffer_text(&copy));
}

json_t *tool_result_string_from_wire(const json_t *bytes)
{
	AUTO_FREE char *decoded = wire_to_bytes(bytes);
	return decoded ? text_to_json(decoded) : NULL;
}

const char *tool_result_image_type(const struct buffer *bytes)
{
	static const struct {
		size_t offset;
		const char *signature, *type;
	} kinds[] = {
		{ 0, "\x89PNG\r\n\x1a\n", "image/png" },
		{ 0, "\xff\xd8\xff", "image/jpeg" },
		{ 0, "GIF87a", "image/gif" },
		{ 0, "GIF89a", "image/gif" },
		{ 8, "WEBPVP8", "image/webp" },
	};
	if (strlen(buffer_text(bytes)) == bytes->size) /* text, whatever it starts with */
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		size_t size = strlen(kinds[i].signature);
		if (bytes->size > kinds[i].offset + size &&
		    memcmp(bytes->data + kinds[i].offset, kinds[i].signature, size) == 0)
			return kinds[i].type;
	}
	return NULL;
}

json_t *tool_result_image(const struct buffer *bytes)
{
	AUTO_BUFFER struct buffer text = { 0 };
	base64_encode(&text, bytes->data, bytes->size);
	return text.failed ? NULL
	                   : json_pack("{s:s, s:s#, s:s}", "type", "image", "data", text.data,
	                               (int)text.size, "mimeType", tool_result_image_type(bytes));
}

json_t *tool_result_text(json_t *consumed)
{
	return json_pack("{s:s, s:o}", "type", "text", "text", consumed);
}

json_t *tool_result_error(const char *text)
{
	return json_pack("{s:[o], s:b}", "content", tool_result_text(text_to_json(text)), "isError",
	                 true);
}

int tool_result_set(json_t *result, json_t **out_result, struct error *err)
{
	*out_result = result;
	return result ? 0 : error_oom(err);
}

int tool_result_set_structured(json_t *fields, json_t **out_result, struct error *err)
{
	AUTO_FREE char *text = json_dumps(fields, JSON_COMPACT | JSON_REAL_PRECISION(15));
	return tool_result_set(json_pack("{s:[o], s:o}", "content",
	                                 tool_result_text(json_string(text)), "structuredContent",
	                                 fields),
	                       out_result, err);
}
