#include "runner/report/renderer.h"

#include <string.h>

#include "fs/base/frame.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"

static const char *const figure_types[] = { "image/png",    "image/jpeg", "image/gif",
	                                    "image/webp",   "image/avif", "image/bmp",
	                                    "image/svg+xml" };

void report_renderer_free(struct report_renderer *renderer)
{
	child_end(&renderer->program);
	json_decref(renderer->references);
	buffer_free(&renderer->title);
	buffer_free(&renderer->markdown);
	buffer_free(&renderer->html);
}

int report_renderer_check_size(uint64_t size, struct error *err)
{
	if (size > REPORT_BYTES_MAX)
		return error_msg(err, EFBIG, "it is larger than a report's limit of %s",
		                 size_format(REPORT_BYTES_MAX).text);
	return 0;
}

static int explain_early_exit(int rc, struct error *err)
{
	if (rc == -ECONNRESET)
		return error_msg(err, EFBIG,
		                 MARKDOWN_PROGRAM " ended before it was done: "
		                                  "a report may take %d s and %s to render",
		                 REPORT_SECONDS_MAX, size_format(REPORT_MEMORY_MAX).text);
	return rc;
}

static int receive_message(const struct report_renderer *renderer, json_t **out_message,
                           struct error *err)
{
	int socket = renderer->program.socket;
	int rc = renderer->await ? renderer->await(renderer->context, socket, err) : 0;
	if (rc < 0)
		return rc;
	rc = frame_receive_json(socket, renderer->output_max, out_message, err);
	if (rc == 0 && json_object_get(*out_message, "error"))
		return error_msg(err, EINVAL, "%s", json_get_text_or_empty(*out_message, "error"));
	return rc;
}

/* Appends the report as UTF-8. A NUL becomes U+FFFD, as CommonMark says, but padding with NULs and
 * the Ctrl-Z of DOS are dropped from the end. */
static int decode_report(struct report_renderer *renderer, const struct buffer *bytes,
                         struct buffer *out, struct error *err)
{
	const char *start = buffer_text(bytes);
	size_t size = bytes->size, nuls = 0, invalid = 0;
	while (size > 0 && start[size - 1] == '\0')
		size--;
	for (size_t at = 0; at < size; at += strlen(start + at) + 1) {
		if (at > 0) {
			buffer_printf(out, "\xef\xbf\xbd");
			nuls++;
		}
		size_t before = out->size;
		text_as_utf8(out, start + at);
		/* U+FFFD takes three bytes in place of one. */
		invalid += (out->size - before - strlen(start + at)) / 2;
	}
	if (out->failed)
		return error_oom(err);
	renderer->had_invalid_utf8 = invalid > 0;
	bool has_utf16_mark = text_starts(start, "\xff\xfe") || text_starts(start, "\xfe\xff");
	if (has_utf16_mark || (nuls > 0 && nuls + invalid > size / (invalid > 0 ? 10 : 3)))
		return error_msg(err, EINVAL,
		                 "a report must be text in UTF-8, and this is binary or UTF-16");
	for (size_t at = out->size; at > 0 && strchr("\x1a\r\n", out->data[at - 1]); at--)
		if (out->data[at - 1] == '\x1a')
			out->data[out->size = at - 1] = '\0';
	return 0;
}

int report_renderer_parse(struct report_renderer *renderer, const struct buffer *bytes,
                          struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = decode_report(renderer, bytes, &text, err)
	                 ?: child_start_with_handshake(MARKDOWN_PROGRAM, &renderer->program, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *message = NULL;
	rc = frame_send(renderer->program.socket, text.data, text.size, err)
	             ?: receive_message(renderer, &message, err);
	renderer->references = json_incref(json_object_get(message, "references"));
	return explain_early_exit(rc, err);
}

static int receive_output(struct report_renderer *renderer, struct error *err)
{
	AUTO_JSON json_t *message = NULL;
	int socket = renderer->program.socket;
	int rc = receive_message(renderer, &message, err);
	if (rc < 0)
		return rc;
	rc = frame_receive(socket, renderer->output_max, &renderer->markdown, err);
	if (rc < 0)
		return rc;
	rc = frame_receive(socket, renderer->output_max, &renderer->html, err);
	if (rc < 0)
		return rc;
	const char *title = json_get_text_or_empty(message, "title");
	return buffer_printf(&renderer->title, "%s", title) ? 0 : error_oom(err);
}

int report_renderer_finish(struct report_renderer *renderer, json_t *answers, struct error *err)
{
	int rc = frame_send_json(renderer->program.socket, json_incref(answers), err);
	if (rc == 0)
		rc = receive_output(renderer, err);
	return explain_early_exit(rc, err);
}

bool report_can_be_figure(const json_t *record)
{
	for (size_t i = 0; i < ARRAY_SIZE(figure_types); i++)
		if (strcmp(json_get_text_or_empty(record, "mime_type"), figure_types[i]) == 0)
			return true;
	return false;
}

json_t *report_reference_resolved(const json_t *record, const char *url, bool is_figure)
{
	const char *title = json_get_text_or_empty(record, "title");
	return json_pack("{s:s, s:b, s:s, s:s}", "url", url, "is_figure", is_figure, "title",
	                 *title ? title : json_get_text_or_empty(record, "filename"), "caption",
	                 json_get_text_or_empty(record, "caption"));
}

json_t *report_reference_unresolved(const char *target)
{
	bool is_web =
		text_starts_any_case(target, "http://") || text_starts_any_case(target, "https://");
	return is_web ? json_pack("{s:s, s:s}", "url", target, "title", target) : json_object();
}
