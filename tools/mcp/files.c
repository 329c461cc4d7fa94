/* files.c - the tools that write and read one file. */
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/file_ref.h"
#include "tools/mcp/tool_result.h"

#define TEXT_MAX (64 * KIB)

/* Ignores a failed write: a daemon that refuses the file closes the pipe, and then sends why. */
static int send_content(void *content, int pipes[3], struct error *err)
{
	IGNORE_RESULT(io_write_all(pipes[STDIN_FILENO], json_string_value(content),
	                           json_string_length(content)));
	return 0;
}

int tool_files_write(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_FILE_REF struct file_ref target = { 0 };
	json_t *content = json_object_get(call->arguments, "content");
	json_int_t size = (json_int_t)json_string_length(content);
	const char *path = tool_call_string_argument(call, "path") ?: "", *name = basename(path);
	if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return error_msg(err, EISDIR,
		                 "path: name a file; the directories on its way are made");
	int rc = file_ref_resolve(call, path, &target, err);
	if (rc < 0)
		return rc;
	json_t *request = binding_request(
		call, "put",
		json_pack("{s:o, s:I}", "path", wire_from_bytes(target.path.data), "size", size));
	AUTO_JSON json_t *result = NULL;
	rc = tool_call_request(
		call, request,
		&(struct reply_handlers){ .streams = send_content, .context = content }, &result,
		err);
	if (rc == -EROFS)
		return error_wrap(err, rc, "choose a path under " ARTIFACTS_PATH " or /tmp");
	const json_t *record = json_object_get(result, "record");
	if (rc < 0)
		return rc;
	return tool_result_set_structured(json_pack("{s:o, s:I, s:b, s:s*}", "path",
	                                            text_to_json(target.path.data), "bytes", size,
	                                            "replaced", json_get_flag(result, "replaced"),
	                                            "status", json_get_text(record, "status")),
	                                  out_result, err);
}

/* Returns how many bytes to show: up to TEXT_MAX, without splitting a UTF-8 character. */
static size_t text_size(const struct buffer *bytes)
{
	size_t size = MIN(bytes->size, TEXT_MAX);
	while (size < bytes->size && size > TEXT_MAX - 3 && (bytes->data[size] & 0xc0) == 0x80)
		size--;
	return size;
}

static int set_text_result(const struct buffer *bytes, uint64_t offset, json_t **out_result,
                           struct error *err)
{
	size_t size = text_size(bytes);
	json_t *note = NULL;
	if (size < bytes->size)
		note = tool_result_text(json_sprintf("[The file goes on: read from offset %ju.]",
		                                     (uintmax_t)(offset + size)));
	const char *if_empty =
		offset ? "[There is nothing from that offset on.]" : "[The file is empty.]";
	json_t *text = size ? tool_result_string(bytes->data, size) : json_string(if_empty);
	return tool_result_set(json_pack("{s:[o, o*]}", "content", tool_result_text(text), note),
	                       out_result, err);
}

static int set_image_result(const struct buffer *bytes, json_t **out_result, struct error *err)
{
	if (bytes->size > TOOL_RESULT_IMAGE_MAX)
		return error_msg(err, EFBIG,
		                 "the image is larger than %s: make a smaller copy to look at",
		                 size_format(TOOL_RESULT_IMAGE_MAX).text);
	return tool_result_set(json_pack("{s:[o]}", "content", tool_result_image(bytes)),
	                       out_result, err);
}

/* Buffers the file until it exceeds the limit for an image or for text. */
static int append_up_to_limit(void *context, const char *piece, size_t size, struct error *err)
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
	int rc = file_ref_resolve(call, tool_call_string_argument(call, "path"), &source, err);
	if (rc < 0)
		return rc;
	rc = file_ref_read(call, &source, offset,
	                   (struct byte_consumer){ append_up_to_limit, &bytes }, err);
	if (rc < 0)
		return rc;
	if (offset == 0 && tool_result_image_type(&bytes))
		return set_image_result(&bytes, out_result, err);
	if (!source.log && strlen(buffer_text(&bytes)) < MIN(bytes.size, TEXT_MAX))
		return error_msg(err, EILSEQ,
		                 "'%s' is binary: look into it with a command, or hand it over "
		                 "with %ssandbox_files_download",
		                 source.path.data, call->server->prefix);
	return set_text_result(&bytes, offset, out_result, err);
}
