/* The tools that write and read one file. */
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/file_ref.h"
#include "tools/mcp/tool_result.h"

#define TEXT_MAX (64 * KIB)

/* A refusal closes the pipe, and its reason follows. */
static int send_content(void *content, int pipes[3], struct error *err)
{
	IGNORE_RESULT(io_write_all(pipes[STDIN_FILENO], json_string_value(content),
	                           json_string_length(content)));
	return 0;
}

int tool_files_write(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_FILE_REF struct file_ref place = { 0 };
	json_t *content = json_object_get(call->arguments, "content");
	json_int_t size = (json_int_t)json_string_length(content);
	const char *path = tool_call_string_argument(call, "path") ?: "", *name = basename(path);
	if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return error_msg(err, EISDIR,
		                 "path: name a file; the directories on its way are made");
	int rc = file_ref_resolve(call, path, &place, err);
	if (rc < 0)
		return rc;
	json_t *request = binding_request(
		call, "put",
		json_pack("{s:o, s:I}", "path", wire_from_bytes(place.path.data), "size", size));
	AUTO_JSON json_t *receipt = NULL;
	rc = tool_call_request(
		call, request,
		&(struct reply_handlers){ .streams = send_content, .context = content }, &receipt,
		err);
	if (rc == -EROFS)
		return error_wrap(err, rc, "choose a path under " ARTIFACTS_PATH " or /tmp");
	const json_t *record = json_object_get(receipt, "record");
	if (rc < 0)
		return rc;
	return tool_result_set_structured(json_pack("{s:o, s:I, s:b, s:s*}", "path",
	                                            text_to_json(place.path.data), "bytes", size,
	                                            "replaced", json_get_flag(receipt, "replaced"),
	                                            "status", json_get_text(record, "status")),
	                                  out_result, err);
}

/* Short of a character that the limit would cut in two. */
static size_t size_to_give(const struct buffer *bytes)
{
	size_t size = MIN(bytes->size, TEXT_MAX);
	while (size < bytes->size && size > TEXT_MAX - 3 && (bytes->data[size] & 0xc0) == 0x80)
		size--;
	return size;
}

static int give_text(const struct buffer *bytes, uint64_t offset, json_t **out_result,
                     struct error *err)
{
	size_t size = size_to_give(bytes);
	json_t *note =
		size < bytes->size
			? tool_result_text(json_sprintf("[The file goes on: read from offset %ju.]",
	                                                (uintmax_t)(offset + size)))
			: NULL;
	json_t *text = size ? tool_result_string(bytes->data, size)
	                    : json_string(offset ? "[There is nothing from that offset on.]"
	                                         : "[The file is empty.]");
	return tool_result_set(json_pack("{s:[o, o*]}", "content", tool_result_text(text), note),
	                       out_result, err);
}

static int give_image(const struct buffer *bytes, json_t **out_result, struct error *err)
{
	if (bytes->size > TOOL_RESULT_IMAGE_MAX)
		return error_msg(err, EFBIG,
		                 "the image is larger than %s: make a smaller copy to look at",
		                 size_format(TOOL_RESULT_IMAGE_MAX).text);
	return tool_result_set(json_pack("{s:[o]}", "content", tool_result_image(bytes)),
	                       out_result, err);
}

static int keep_enough(void *context, const char *piece, size_t size, struct error *err)
{
	struct buffer *bytes = context;
	if (!buffer_append(bytes, piece, size))
		return error_oom(err);
	return bytes->size <= (tool_result_image_type(bytes) ? TOOL_RESULT_IMAGE_MAX : TEXT_MAX);
}

int tool_files_read(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_FILE_REF struct file_ref source = { 0 };
	AUTO_BUFFER struct buffer bytes = { 0 };
	uint64_t offset = (uint64_t)mcp_integer_or(call->arguments, "offset", 0);
	int rc = file_ref_resolve(call, tool_call_string_argument(call, "path"), &source, err)
	                 ?: file_ref_read(call, &source, offset,
	                                  (struct byte_consumer){ keep_enough, &bytes }, err);
	if (rc < 0)
		return rc;
	if (offset == 0 && tool_result_image_type(&bytes))
		return give_image(&bytes, out_result, err);
	if (!source.log && strlen(buffer_text(&bytes)) < MIN(bytes.size, TEXT_MAX))
		return error_msg(err, EILSEQ,
		                 "'%s' is binary: look into it with a command, or hand it over "
		                 "with %ssandbox_files_download",
		                 source.path.data, call->server->prefix);
	return give_text(&bytes, offset, out_result, err);
}
