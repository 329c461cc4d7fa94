/* The tools that write and read one file. */
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/tool_result.h"
#include "tools/mcp/file_ref.h"

#define TEXT_MAX (64 * KIB)

/* A refusal closes the pipe, and its reason follows. */
static int send_content(void *content, int pipes[3], struct error *err)
{
	IGNORE_RESULT(io_write_all(pipes[STDIN_FILENO], json_string_value(content),
	                           json_string_length(content)));
	return 0;
}

int tool_files_write(struct call *call, json_t **out_result, struct error *err)
{
	AUTO_SOURCE struct source place = { 0 };
	json_t *content = json_object_get(call->arguments, "content");
	json_int_t size = (json_int_t)json_string_length(content);
	const char *path = call_text(call, "path") ?: "", *name = basename(path);
	if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return error_say(err, EISDIR,
		                 "path: name a file; the directories on its way are made");
	int rc = source_find(call, path, &place, err);
	if (rc < 0)
		return rc;
	json_t *request = binding_request(
		call, "put",
		json_pack("{s:o, s:I}", "path", wire_from_bytes(place.path.data), "size", size));
	AUTO_JSON json_t *receipt = NULL;
	rc = call_ask(call, request,
	              &(struct receiver){ .streams = send_content, .context = content }, &receipt,
	              err);
	if (rc == -EROFS)
		return error_wrap(err, rc, "choose a path under " ARTIFACTS_PATH " or /tmp");
	const json_t *record = json_object_get(receipt, "record");
	if (rc < 0)
		return rc;
	return give_facts(json_pack("{s:o, s:I, s:b, s:s*}", "path", text_to_json(place.path.data),
	                            "bytes", size, "replaced", flag_at(receipt, "replaced"),
	                            "status", text_at(record, "status")),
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
			? content_of_text(json_sprintf("[The file goes on: read from offset %ju.]",
	                                               (uintmax_t)(offset + size)))
			: NULL;
	json_t *text = size ? text_of_span(bytes->data, size)
	                    : json_string(offset ? "[There is nothing from that offset on.]"
	                                         : "[The file is empty.]");
	return give_result(json_pack("{s:[o, o*]}", "content", content_of_text(text), note),
	                   out_result, err);
}

static int give_image(const struct buffer *bytes, json_t **out_result, struct error *err)
{
	if (bytes->size > IMAGE_MAX)
		return error_say(err, EFBIG,
		                 "the image is larger than %s: make a smaller copy to look at",
		                 size_format(IMAGE_MAX).text);
	return give_result(json_pack("{s:[o]}", "content", content_of_image(bytes)), out_result,
	                   err);
}

static int keep_enough(void *context, const char *piece, size_t size, struct error *err)
{
	struct buffer *bytes = context;
	if (!buffer_append(bytes, piece, size))
		return error_oom(err);
	return bytes->size <= (image_type(bytes) ? IMAGE_MAX : TEXT_MAX);
}

int tool_files_read(struct call *call, json_t **out_result, struct error *err)
{
	AUTO_SOURCE struct source source = { 0 };
	AUTO_BUFFER struct buffer bytes = { 0 };
	uint64_t offset = (uint64_t)number_in(call->arguments, "offset", 0);
	int rc = source_find(call, call_text(call, "path"), &source, err)
	                 ?: source_read(call, &source, offset,
	                                (struct taker){ keep_enough, &bytes }, err);
	if (rc < 0)
		return rc;
	if (offset == 0 && image_type(&bytes))
		return give_image(&bytes, out_result, err);
	if (!source.log && strlen(buffer_text(&bytes)) < MIN(bytes.size, TEXT_MAX))
		return error_say(err, EILSEQ,
		                 "'%s' is binary: look into it with a command, or hand it over "
		                 "with %ssandbox_files_download",
		                 source.path.data, call->server->prefix);
	return give_text(&bytes, offset, out_result, err);
}
