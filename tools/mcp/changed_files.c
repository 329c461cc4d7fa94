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

struct survey {
	json_int_t number; /* of the command */
	bool has_begun;
	struct buffer unread;
	json_t *own_paths; /* as keys; NULL if every artifact event while it ran is its own */
	json_t *changes;   /* by path */
	json_t *notes;
	size_t left_out;
};

static bool is_image(const json_t *change)
{
	return text_starts(json_get_text_or_empty(change, "mimeType"), "image/");
}

/* Consumes `change`. A chart comes as a rule after the files that it is made from. */
static int note_change(struct survey *survey, const char *path, json_t *change)
{
	size_t most = CHANGES_MAX + (is_image(change) ? SHOWN_IMAGES_MAX : 0);
	if (json_object_size(survey->changes) < most || json_object_get(survey->changes, path))
		json_object_set(survey->changes, path, change);
	else if (survey->left_out++ == 0)
		json_array_append_new(
			survey->notes,
			json_sprintf("changedFiles stops at %d: there are more.", CHANGES_MAX));
	json_decref(change);
	return 1;
}

/* 1 while it wants more. */
static int take_event(struct survey *survey, const json_t *event)
{
	const char *type = json_get_text_or_empty(event, "type");
	const json_t *data = json_object_get(event, "data");
	const char *path = json_get_text(data, "file_path");
	if (text_starts(type, "command.") && mcp_integer_or(data, "number", 0) == survey->number)
		return survey->has_begun = !survey->has_begun;
	if (!survey->has_begun ||
	    (path && survey->own_paths && !json_object_get(survey->own_paths, path)))
		return 1;
	if (strcmp(type, "artifact.update") == 0)
		return note_change(survey, path,
		                   json_pack("{s:s, s:O*, s:s*}", "path", path, "bytes",
		                             json_object_get(data, "size_bytes"), "mimeType",
		                             json_get_text(data, "mime_type")));
	if (strcmp(type, "artifact.removed") == 0)
		return note_change(survey, path,
		                   json_pack("{s:s, s:b}", "path", path, "removed", true));
	if (strcmp(type, "artifact.warning") == 0 && json_array_size(survey->notes) < WARNINGS_MAX)
		json_array_append_new(survey->notes,
		                      json_sprintf("%s: %s", json_get_text_or_empty(data, "path"),
		                                   json_get_text_or_empty(data, "reason")));
	return 1;
}

static int take_lines(void *context, const char *bytes, size_t size, struct error *err)
{
	struct survey *survey = context;
	struct buffer *unread = &survey->unread;
	if (!buffer_append(unread, bytes, size))
		return error_oom(err);
	int wants = 1;
	const char *line = unread->data;
	for (const char *end; wants && (end = strchr(line, '\n')); line = end + 1) {
		AUTO_JSON json_t *event = json_loadb(line, (size_t)(end - line), 0, NULL);
		wants = take_event(survey, event);
	}
	buffer_consume(unread, (size_t)(line - unread->data));
	return wants;
}

static int take_stream(void *survey, int pipes[3], struct error *err)
{
	return byte_consumer_drain_pipe(pipes[STDOUT_FILENO],
	                                (struct byte_consumer){ take_lines, survey }, err);
}

static int add_own_path(void *own_paths, const json_t *row, struct error *err)
{
	AUTO_FREE char *path = wire_to_bytes(json_object_get(row, "path"));
	AUTO_BUFFER struct buffer shown = { 0 };
	return path && json_object_set_new(own_paths, text_as_utf8(&shown, path), json_true()) == 0
	               ? 0
	               : error_oom(err);
}

/* A diff reads both trees, so it is asked for only where the events alone could mislead. */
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

int changed_files_describe(struct tool_call *call, const json_t *done, json_t *facts, json_t *notes,
                           struct error *err)
{
	const json_t *command = json_object_get(done, "command");
	AUTO_JSON json_t *changes = json_object(), *own_paths = NULL;
	struct error why;
	if (find_own_paths(call, command, &own_paths, &why) < 0)
		json_array_append_new(notes,
		                      json_sprintf("changedFiles is incomplete: %s", why.text));
	struct survey survey = { mcp_integer_or(command, "number", 0), .own_paths = own_paths,
		                 .changes = changes, .notes = notes };
	json_t *request = binding_request(
		call, "events",
		json_pack("{s:I}", "after", mcp_integer_or(done, "after_event", 0)));
	int rc = tool_call_request(
		call, request,
		&(struct reply_handlers){ .streams = take_stream, .context = &survey }, NULL, err);
	buffer_free(&survey.unread);

	json_t *list = json_array(), *change;
	const char *path;
	json_object_foreach (changes, path, change)
		json_array_append(list, change);
	return json_object_set_new(facts, "changedFiles", list) < 0 ? error_oom(err) : rc;
}

static bool show_image(struct tool_call *call, const char *path, json_t *content)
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

void changed_files_add_images(struct tool_call *call, const json_t *facts, json_t *content)
{
	const json_t *changes = json_object_get(facts, "changedFiles");
	for (size_t i = 0, shown = 0; i < json_array_size(changes) && shown < SHOWN_IMAGES_MAX;
	     i++) {
		const json_t *change = json_array_get(changes, i);
		if (is_image(change) &&
		    mcp_integer_or(change, "bytes", 0) <= (json_int_t)SHOWN_IMAGE_MAX)
			shown += show_image(call, json_get_text(change, "path"), content);
	}
}
