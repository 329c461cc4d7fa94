/* changed_files.c - reports what a command did to the artifacts, from the job's events. */
#include "tools/mcp/tool_result.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/file_ref.h"

#define SHOWN_IMAGE_MAX MIB

enum {
	CHANGES_MAX = 100,
	WARNINGS_MAX = 10,
	SHOWN_IMAGES_MAX = 4,
};

struct change_scan {
	json_int_t number;    /* the command's number */
	bool has_begun;       /* the command's start event was seen, and its end event not yet */
	struct buffer unread; /* an incomplete line */
	/* Its keys are the paths that the command changed. NULL if all events are the command's. */
	json_t *own_paths;
	json_t *changes; /* by path */
	json_t *notes;
	size_t left_out;
};

static bool is_image(const json_t *change)
{
	return text_starts(json_get_text_or_empty(change, "mimeType"), "image/");
}

/* Consumes `change`, and returns 1. Images may exceed CHANGES_MAX, since a chart is usually written
 * after the files that it is made from. */
static int add_change(struct change_scan *scan, const char *path, json_t *change)
{
	size_t limit = CHANGES_MAX + (is_image(change) ? SHOWN_IMAGES_MAX : 0);
	if (json_object_size(scan->changes) < limit || json_object_get(scan->changes, path))
		json_object_set(scan->changes, path, change);
	else if (scan->left_out++ == 0)
		json_array_append_new(
			scan->notes,
			json_sprintf("changedFiles stops at %d: there are more.", CHANGES_MAX));
	json_decref(change);
	return 1;
}

/* Returns 1 to continue, and 0 at the command's end event. */
static int scan_event(struct change_scan *scan, const json_t *event)
{
	const char *type = json_get_text_or_empty(event, "type");
	const json_t *data = json_object_get(event, "data");
	const char *path = json_get_text(data, "file_path");
	if (text_starts(type, "command.") && mcp_integer_or(data, "number", 0) == scan->number)
		return scan->has_begun = !scan->has_begun;
	if (!scan->has_begun ||
	    (path && scan->own_paths && !json_object_get(scan->own_paths, path)))
		return 1;
	if (strcmp(type, "artifact.update") == 0)
		return add_change(scan, path,
		                  json_pack("{s:s, s:O*, s:s*}", "path", path, "bytes",
		                            json_object_get(data, "size_bytes"), "mimeType",
		                            json_get_text(data, "mime_type")));
	if (strcmp(type, "artifact.removed") == 0)
		return add_change(scan, path,
		                  json_pack("{s:s, s:b}", "path", path, "removed", true));
	if (strcmp(type, "artifact.warning") == 0 && json_array_size(scan->notes) < WARNINGS_MAX)
		json_array_append_new(scan->notes,
		                      json_sprintf("%s: %s", json_get_text_or_empty(data, "path"),
		                                   json_get_text_or_empty(data, "reason")));
	return 1;
}

static int scan_lines(void *context, const char *bytes, size_t size, struct error *err)
{
	struct change_scan *scan = context;
	struct buffer *unread = &scan->unread;
	if (!buffer_append(unread, bytes, size))
		return error_oom(err);
	int wants_more = 1;
	const char *line = unread->data;
	for (const char *end; wants_more && (end = strchr(line, '\n')); line = end + 1) {
		AUTO_JSON json_t *event = json_loadb(line, (size_t)(end - line), 0, NULL);
		wants_more = scan_event(scan, event);
	}
	buffer_consume(unread, (size_t)(line - unread->data));
	return wants_more;
}

static int scan_stream(void *scan, int pipes[3], struct error *err)
{
	return byte_consumer_drain_pipe(pipes[STDOUT_FILENO],
	                                (struct byte_consumer){ scan_lines, scan }, err);
}

static int add_own_path(void *own_paths, const json_t *row, struct error *err)
{
	AUTO_FREE char *path = wire_to_bytes(json_object_get(row, "path"));
	AUTO_BUFFER struct buffer shown = { 0 };
	if (!path || json_object_set_new(own_paths, text_as_utf8(&shown, path), json_true()) < 0)
		return error_oom(err);
	return 0;
}

/* Finds the paths that this command changed. A diff reads both trees, so it is requested only if
 * the events may include another command's. */
static int find_own_paths(struct tool_call *call, const json_t *command, json_t **out_paths,
                          struct error *err)
{
	if (!json_get_flag(command, "shares_events"))
		return 0;
	*out_paths = json_object();
	if (mcp_integer_or(command, "changes", 0) == 0)
		return 0;
	json_t *name =
		json_sprintf("%s@%lld", call->binding.token, mcp_integer_or(command, "number", 0));
	return tool_call_request(call, json_pack("{s:s, s:o}", "op", "diff", "from", name),
	                         &(struct reply_handlers){ add_own_path, .context = *out_paths },
	                         NULL, err);
}

int changed_files_describe(struct tool_call *call, const json_t *done, json_t *fields,
                           json_t *notes, struct error *err)
{
	const json_t *command = json_object_get(done, "command");
	AUTO_JSON json_t *changes = json_object(), *own_paths = NULL;
	struct error diff_err;
	if (find_own_paths(call, command, &own_paths, &diff_err) < 0)
		json_array_append_new(
			notes, json_sprintf("changedFiles is incomplete: %s", diff_err.text));
	struct change_scan scan = { mcp_integer_or(command, "number", 0), .own_paths = own_paths,
		                    .changes = changes, .notes = notes };
	json_t *request = binding_request(
		call, "events",
		json_pack("{s:I}", "after", mcp_integer_or(done, "after_event", 0)));
	int rc = tool_call_request(
		call, request, &(struct reply_handlers){ .streams = scan_stream, .context = &scan },
		NULL, err);
	buffer_free(&scan.unread);

	json_t *list = json_array(), *change;
	const char *path;
	json_object_foreach (changes, path, change)
		json_array_append(list, change);
	return json_object_set_new(fields, "changedFiles", list) < 0 ? error_oom(err) : rc;
}

static bool add_image(struct tool_call *call, const char *path, json_t *content)
{
	AUTO_FILE_REF struct file_ref source = { 0 };
	AUTO_BUFFER struct buffer bytes = { 0 };
	if (file_ref_resolve(call, path, &source, NULL) < 0 ||
	    file_ref_load(call, &source, SHOWN_IMAGE_MAX, &bytes, NULL) < 0 ||
	    bytes.size > SHOWN_IMAGE_MAX || !tool_result_image_type(&bytes))
		return false;
	json_array_append_new(content, tool_result_text(json_sprintf("%s:", path)));
	json_array_append_new(content, tool_result_image(&bytes));
	return true;
}

void changed_files_add_images(struct tool_call *call, const json_t *fields, json_t *content)
{
	const json_t *changes = json_object_get(fields, "changedFiles");
	for (size_t i = 0, shown = 0; i < json_array_size(changes) && shown < SHOWN_IMAGES_MAX;
	     i++) {
		const json_t *change = json_array_get(changes, i);
		if (is_image(change) &&
		    mcp_integer_or(change, "bytes", 0) <= (json_int_t)SHOWN_IMAGE_MAX)
			shown += add_image(call, json_get_text(change, "path"), content);
	}
}
