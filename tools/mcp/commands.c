/* commands.c - the tools that run and kill commands. The daemon captures the output. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "fs/base/json.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/file_ref.h"
#include "tools/mcp/tool_result.h"

/* How much of a stream's start is shown, and how much of its end. */
#define KEPT_BYTES (8 * KIB)

/* The kernel's limit on one argument. */
#define COMMAND_MAX (128 * KIB - 1)

enum {
	DEFAULT_TIMEOUT_MILLISECONDS = 120000
};

static const char *const stream_names[] = { "stdout", "stderr" };

/* Handles the rows that the daemon sends when the command starts and while it runs. Progress
 * notifications keep a client from timing out. */
static int report_progress(void *context, const json_t *row, struct error *err)
{
	struct tool_call *call = context;
	json_int_t elapsed = json_get_integer(row, "elapsed");
	if (elapsed == 0)
		tool_call_yield(call);
	else if (call->progress_token)
		jsonrpc_notify(call->server, "notifications/progress",
		               json_pack("{s:O, s:I, s:s}", "progressToken", call->progress_token,
		                         "progress", elapsed, "message",
		                         "The command is running."));
	return 0;
}

static json_t *describe_log(const char *job, const json_t *command, size_t stream)
{
	AUTO_BUFFER struct buffer path = { 0 };
	buffer_printf(&path, "%s/logs/%s", job, stream_names[stream]);
	return json_pack("{s:o, s:O}", "path", text_to_json(buffer_text(&path)), "offset",
	                 json_array_get(json_object_get(command, "log_starts"), stream));
}

/* Says where the `left_out` bytes in the middle of a stream can be read. */
static int describe_gap(struct tool_call *call, const json_t *command, size_t stream,
                        uint64_t left_out, struct buffer *out, struct error *err)
{
	buffer_printf(out, "\n[%ju bytes are left out; send long output to a file. ",
	              (uintmax_t)left_out);
	if (json_get_flag(command, "log_cut")) {
		buffer_printf(out, "The job's log couldn't keep them.]\n");
		return out->failed ? error_oom(err) : 0;
	}
	AUTO_BUFFER struct buffer job = { 0 };
	int rc = file_ref_job_path(call, &job, err);
	json_int_t start =
		json_integer_value(json_array_get(json_object_get(command, "log_starts"), stream));
	buffer_printf(out,
	              "%ssandbox_files_read has them at the path %s/logs/%s, from offset %lld.]\n",
	              call->server->prefix, buffer_text(&job), stream_names[stream],
	              start + (json_int_t)KEPT_BYTES);
	return rc == 0 && out->failed ? error_oom(err) : rc;
}

static int add_output(struct tool_call *call, const json_t *done, size_t stream, json_t *fields,
                      struct error *err)
{
	const json_t *capture = json_array_get(json_object_get(done, "output"), stream);
	AUTO_BUFFER struct buffer bytes = { 0 }, gap = { 0 };
	if (!base64_decode(&bytes, json_get_text_or_empty(capture, "kept")))
		return error_unexpected_reply(err);
	uint64_t size = json_get_count(capture, "size");
	if (size > bytes.size) {
		int rc = describe_gap(call, json_object_get(done, "command"), stream,
		                      size - bytes.size, &gap, err);
		if (rc < 0)
			return rc;
		buffer_splice(&bytes, MIN(KEPT_BYTES, bytes.size), 0, gap.data, gap.size);
	}
	json_t *text = bytes.failed ? NULL : tool_result_string(buffer_text(&bytes), bytes.size);
	return json_object_set_new(fields, stream_names[stream], text) < 0 ? error_oom(err) : 0;
}

static json_t *notes_of(const json_t *command)
{
	const json_t *given = json_object_get(command, "notes");
	json_t *notes = json_array();
	for (size_t i = 0; i < json_array_size(given); i++)
		json_array_append_new(notes,
		                      tool_result_string_from_wire(json_array_get(given, i)));
	return notes;
}

static int describe_end(struct tool_call *call, const json_t *done, json_t **out_result,
                        struct error *err)
{
	const json_t *command = json_object_get(done, "command");
	AUTO_JSON json_t *fields =
		json_pack("{s:I}", "exitCode", mcp_integer_or(command, "exit_code", 0));
	AUTO_JSON json_t *notes = notes_of(command);
	int rc = add_output(call, done, 0, fields, err) ?: add_output(call, done, 1, fields, err);
	if (rc < 0)
		return rc;
	rc = changed_files_describe(call, done, fields, notes, err);
	if (rc < 0)
		return rc;
	if (json_array_size(notes) > 0)
		json_object_set(fields, "notes", notes);
	rc = tool_result_set_structured(json_incref(fields), out_result, err);
	if (rc < 0)
		return rc;
	json_t *content = json_object_get(*out_result, "content");
	changed_files_add_images(call, fields, content);
	/* Given structured content, some clients show the model nothing else. */
	if (json_array_size(content) > 1)
		json_object_del(*out_result, "structuredContent");
	return 0;
}

static int describe_start(struct tool_call *call, const json_t *command, json_t **out_result,
                          struct error *err)
{
	AUTO_BUFFER struct buffer job = { 0 };
	if (mcp_integer_or(command, "pid", 0) == 0)
		return error_msg(
			err, ESRCH,
			"it got no process: the sandbox may have as many as it is allowed");
	int rc = file_ref_job_path(call, &job, err);
	if (rc < 0)
		return rc;
	return tool_result_set_structured(json_pack("{s:I, s:o, s:o}", "pid",
	                                            mcp_integer_or(command, "pid", 0), "stdoutLog",
	                                            describe_log(job.data, command, 0), "stderrLog",
	                                            describe_log(job.data, command, 1)),
	                                  out_result, err);
}

/* Runs a script, and gives the daemon's result. Consumes `more`, the request's other fields. */
static int execute(struct tool_call *call, const char *script, json_t *more, json_t **out_done,
                   struct error *err)
{
	const char *argv[] = { call->binding.has_bash ? "/bin/bash" : "/bin/sh", "-c", script,
		               NULL };
	if (json_object_set_new(more, "command", wire_from_vector(argv)) < 0 ||
	    json_object_set_new(more, "capture", json_integer(KEPT_BYTES)) < 0)
		json_decref(TAKE(more));
	int rc = tool_call_request(
		call, binding_request(call, "exec", more),
		&(struct reply_handlers){ .row = report_progress, .context = call }, out_done, err);
	if (rc < 0)
		return rc;
	const json_t *command = json_object_get(*out_done, "command");
	AUTO_FREE char *failure = wire_to_bytes(json_object_get(command, "error"));
	return failure ? error_msg(err, ESRCH, "%s", failure) : 0;
}

int tool_commands_run(struct tool_call *call, json_t **out_result, struct error *err)
{
	const char *script = tool_call_string_argument(call, "command");
	if (!script || strlen(script) > COMMAND_MAX)
		return error_msg(err, EINVAL,
		                 "command: must have 1 to %zu bytes; write a longer one to a file "
		                 "and run that",
		                 (size_t)COMMAND_MAX);
	AUTO_FILE_REF struct file_ref cwd = { 0 };
	const char *cwd_argument = tool_call_string_argument(call, "cwd");
	int rc = cwd_argument ? file_ref_resolve(call, cwd_argument, &cwd, err) : 0;
	if (rc < 0)
		return error_wrap(err, rc, "cwd");
	bool in_background = json_get_flag(call->arguments, "background");
	json_int_t timeout = mcp_integer_or(call->arguments, "timeoutMs",
	                                    in_background ? 0 : DEFAULT_TIMEOUT_MILLISECONDS);
	json_t *more =
		json_pack("{s:I, s:b, s:b, s:b, s:b, s:o*}", "timeout", timeout * MILLISECOND,
	                  "awaits_pid", in_background, "detach", in_background, "awaits_output",
	                  !in_background, "marks_events", !in_background, "workdir",
	                  cwd.path.data ? wire_from_bytes(cwd.path.data) : NULL);
	AUTO_JSON json_t *done = NULL;
	rc = execute(call, script, more, &done, err);
	if (rc < 0)
		return rc;
	if (in_background)
		return describe_start(call, json_object_get(done, "command"), out_result, err);
	return describe_end(call, done, out_result, err);
}

/* Falls back on kill(1), since the process may be one that a command has left behind. */
int tool_commands_kill(struct tool_call *call, json_t **out_result, struct error *err)
{
	json_int_t pid = mcp_integer_or(call->arguments, "pid", 0);
	AUTO_JSON json_t *answer = NULL;
	int rc = tool_call_request(call,
	                           binding_request(call, "kill", json_pack("{s:I}", "pid", pid)),
	                           NULL, &answer, err);
	if (rc == 0 && !json_get_flag(answer, "killed")) {
		char script[64];
		AUTO_JSON json_t *done = NULL;
		(void)snprintf(script, sizeof(script), "kill -KILL %lld", pid);
		rc = execute(call, script, json_object(), &done, err);
		if (rc == 0 &&
		    mcp_integer_or(json_object_get(done, "command"), "exit_code", 0) != 0)
			return error_msg(err, EINVAL,
			                 "no process with pid %lld runs in the sandbox", pid);
	}
	if (rc < 0)
		return rc;
	return tool_result_set_structured(json_pack("{s:I, s:b}", "pid", pid, "killed", true),
	                                  out_result, err);
}
