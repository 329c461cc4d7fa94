#include "runner/api/e2b/process.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"

json_t *process_annotation(const json_t *config, const char *tag, bool has_terminal)
{
	return json_pack("{s:o, s:s*, s:b}", "config", json_deep_copy(config), "tag", tag, "pty",
	                 has_terminal);
}

bool process_has_terminal(const struct job_command *command)
{
	return json_get_flag(command_annotation(command), "pty");
}

static bool is_selected(const struct listed_command *listed,
                        const struct process_selector *selector)
{
	if (!selector->tag)
		return (uint32_t)listed->pid == selector->pid;
	const char *tag = json_get_text_or_empty(command_annotation(listed->command), "tag");
	return strcmp(tag, selector->tag) == 0;
}

int process_find(struct http_call *call, const struct process_selector *selector,
                 struct job_command **out_command, struct error *err)
{
	CLEANUP(command_list_free) struct buffer running = { 0 };
	jobs_list_annotated_commands(call->jobs, &call->job, &running);
	BUFFER_EACH (struct listed_command, listed, &running) {
		if (is_selected(listed, selector)) {
			*out_command = TAKE(listed->command);
			return 0;
		}
	}
	if (running.failed)
		return error_oom(err);
	if (selector->tag)
		return error_msg(err, ENOENT, "no process with the tag '%.100s' runs",
		                 selector->tag);
	return error_msg(err, ENOENT, "no process that was started with pid %u runs",
	                 selector->pid);
}

json_t *processes_describe(struct http_call *call)
{
	AUTO_JSON json_t *list = json_array();
	CLEANUP(command_list_free) struct buffer running = { 0 };
	jobs_list_annotated_commands(call->jobs, &call->job, &running);
	BUFFER_EACH (const struct listed_command, listed, &running) {
		const json_t *annotation = command_annotation(listed->command);
		json_t *process = json_pack("{s:i, s:s*, s:o}", "pid", listed->pid, "tag",
		                            json_get_text(annotation, "tag"), "config",
		                            json_deep_copy(json_object_get(annotation, "config")));
		if (json_array_append_new(list, process) < 0)
			return NULL;
	}
	return running.failed ? NULL : TAKE(list);
}

static int field_extent(const json_t *value, void *place, struct error *err)
{
	uint32_t count = 0;
	if (e2b_field_uint32(value, &count, NULL) < 0 || count > UINT16_MAX)
		return error_msg(err, EINVAL, "must be a whole number up to %d", UINT16_MAX);
	*(uint16_t *)place = (uint16_t)count;
	return 0;
}

const struct json_field process_selector_fields[] = {
	{ "pid", offsetof(struct process_selector, pid), e2b_field_uint32 },
	{ "tag", offsetof(struct process_selector, tag), e2b_field_optional_text },
	E2B_FIELDS_END,
};

static const struct json_field size_fields[] = {
	{ "rows", offsetof(struct terminal_size, rows), field_extent },
	{ "cols", offsetof(struct terminal_size, columns), field_extent },
	E2B_FIELDS_END,
};

const struct json_field process_terminal_fields[] = {
	{ "size", 0, .fields = size_fields },
	E2B_FIELDS_END,
};
