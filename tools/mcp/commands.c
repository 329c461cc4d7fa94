/* The tools that run and kill commands. */
#include <poll.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/file_ref.h"
#include "tools/mcp/tool_result.h"

/* Of a stream's start, and of its end. */
#define KEPT (8 * KIB)

/* The kernel's limit on one argument. */
#define COMMAND_MAX (128 * KIB - 1)

#define PROGRESS_EVERY (5 * SECOND)

enum {
	USUAL_TIMEOUT_MILLISECONDS = 120000
};

static const char *const stream_names[] = { "stdout", "stderr" };

struct captured_output {
	struct buffer bytes; /* its start, and then as much of its end */
	uint64_t size;
};

struct run {
	struct tool_call *call;
	struct captured_output outputs[2];
};

static void run_free(struct run *run)
{
	buffer_free(&run->outputs[0].bytes);
	buffer_free(&run->outputs[1].bytes);
}

/* False at its end. */
static bool read_output(struct captured_output *output, int pipe)
{
	char block[64 * KIB];
	ssize_t got = read(pipe, block, sizeof(block));
	if (got <= 0)
		return false;
	output->size += (uint64_t)got;
	buffer_append(&output->bytes, block, (size_t)got);
	if (output->bytes.size > 2 * KEPT)
		buffer_splice(&output->bytes, KEPT, output->bytes.size - 2 * KEPT, NULL, 0);
	return true;
}

/* So that a client which waits for as long as there is progress doesn't give up. */
static void report_progress(const struct tool_call *call, int64_t elapsed)
{
	if (call->progress_token)
		jsonrpc_notify(call->server, "notifications/progress",
		               json_pack("{s:O, s:I, s:s}", "progressToken", call->progress_token,
		                         "progress", (json_int_t)(elapsed / SECOND), "message",
		                         "The command is running."));
}

static int collect_output(void *context, int pipes[3], struct error *err)
{
	struct run *run = context;
	struct pollfd waits[] = { { pipes[STDOUT_FILENO], POLLIN },
		                  { pipes[STDERR_FILENO], POLLIN },
		                  { run->call->daemon_fd } };
	close_fd(&pipes[STDIN_FILENO]);
	tool_call_yield(run->call);
	for (int64_t began = clock_steady(), due = began + PROGRESS_EVERY;
	     waits[0].fd >= 0 || waits[1].fd >= 0;) {
		poll(waits, ARRAY_SIZE(waits), clock_poll_timeout(due));
		if (waits[2].revents && tool_call_is_cancelled(run->call))
			return error_msg(err, ECANCELED, "the call was cancelled");
		if (waits[2].revents) /* the daemon may be done first */
			waits[2].fd = -1;
		for (size_t i = 0; i < ARRAY_SIZE(run->outputs); i++)
			if (waits[i].revents && !read_output(&run->outputs[i], waits[i].fd))
				waits[i].fd = -1;
		if (clock_steady() >= due) {
			report_progress(run->call, due - began);
			due += PROGRESS_EVERY;
		}
	}
	return 0;
}

static json_t *describe_log(const char *job, const json_t *command, size_t stream)
{
	AUTO_BUFFER struct buffer path = { 0 };
	buffer_printf(&path, "%s/logs/%s", job, stream_names[stream]);
	return json_pack("{s:o, s:O}", "path", text_to_json(buffer_text(&path)), "offset",
	                 json_array_get(json_object_get(command, "log_starts"), stream));
}

/* Says where the part of a stream that isn't given can be read. */
static int describe_gap(struct run *run, const json_t *command, size_t stream, struct buffer *out,
                        struct error *err)
{
	const struct captured_output *output = &run->outputs[stream];
	buffer_printf(out, "\n[%ju bytes are left out; send long output to a file. ",
	              (uintmax_t)(output->size - output->bytes.size));
	if (json_get_flag(command, "log_cut"))
		return buffer_printf(out, "The job's log couldn't keep them.]\n") ? 0
		                                                                  : error_oom(err);
	AUTO_BUFFER struct buffer job = { 0 };
	int rc = file_ref_job_path(run->call, &job, err);
	json_int_t start =
		json_integer_value(json_array_get(json_object_get(command, "log_starts"), stream));
	buffer_printf(out,
	              "%ssandbox_files_read has them at the path %s/logs/%s, from offset %lld.]\n",
	              run->call->server->prefix, buffer_text(&job), stream_names[stream],
	              start + (json_int_t)KEPT);
	return rc == 0 && out->failed ? error_oom(err) : rc;
}

static int add_output(struct run *run, const json_t *command, size_t stream, json_t *facts,
                      struct error *err)
{
	struct captured_output *output = &run->outputs[stream];
	AUTO_BUFFER struct buffer gap = { 0 };
	int rc = output->size > output->bytes.size ? describe_gap(run, command, stream, &gap, err)
	                                           : 0;
	if (gap.size > 0)
		buffer_splice(&output->bytes, MIN(KEPT, output->bytes.size), 0, gap.data, gap.size);
	if (json_object_set_new(
		    facts, stream_names[stream],
		    tool_result_string(buffer_text(&output->bytes), output->bytes.size)) < 0)
		return error_oom(err);
	return rc;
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

static int give_end(struct run *run, const json_t *done, json_t **out_result, struct error *err)
{
	const json_t *command = json_object_get(done, "command");
	AUTO_JSON json_t *facts =
		json_pack("{s:I}", "exitCode", mcp_integer_or(command, "exit_code", 0));
	AUTO_JSON json_t *notes = notes_of(command);
	int rc = add_output(run, command, 0, facts, err) ?: add_output(run, command, 1, facts, err);
	rc = rc ?: changed_files_describe(run->call, done, facts, notes, err);
	if (json_array_size(notes) > 0)
		json_object_set(facts, "notes", notes);
	rc = rc ?: tool_result_set_structured(json_incref(facts), out_result, err);
	if (rc < 0)
		return rc;
	json_t *content = json_object_get(*out_result, "content");
	changed_files_add_images(run->call, facts, content);
	if (json_array_size(content) > 1) /* some clients would show the model nothing else */
		json_object_del(*out_result, "structuredContent");
	return 0;
}

static int give_start(struct tool_call *call, const json_t *command, json_t **out_result,
                      struct error *err)
{
	AUTO_BUFFER struct buffer job = { 0 };
	if (mcp_integer_or(command, "pid", 0) == 0)
		return error_msg(
			err, ESRCH,
			"it got no process: the sandbox may have as many as it is allowed");
	return file_ref_job_path(call, &job, err)
	               ?: tool_result_set_structured(
				  json_pack("{s:I, s:o, s:o}", "pid",
	                                    mcp_integer_or(command, "pid", 0), "stdoutLog",
	                                    describe_log(job.data, command, 0), "stderrLog",
	                                    describe_log(job.data, command, 1)),
				  out_result, err);
}

/* Consumes `more`. */
static int execute(struct run *run, const char *script, json_t *more, json_t **out_done,
                   struct error *err)
{
	struct tool_call *call = run->call;
	const char *argv[] = { call->binding.has_bash ? "/bin/bash" : "/bin/sh", "-c", script,
		               NULL };
	if (json_object_set_new(more, "command", wire_from_vector(argv)) < 0)
		json_decref(TAKE(more));
	int rc = tool_call_request(
		call, binding_request(call, "exec", more),
		&(struct reply_handlers){ .streams = collect_output, .context = run }, out_done,
		err);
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
	int rc = tool_call_string_argument(call, "cwd")
	                 ? file_ref_resolve(call, tool_call_string_argument(call, "cwd"), &cwd, err)
	                 : 0;
	if (rc < 0)
		return error_wrap(err, rc, "cwd");
	bool in_background = json_get_flag(call->arguments, "background");
	json_int_t timeout = mcp_integer_or(call->arguments, "timeoutMs",
	                                    in_background ? 0 : USUAL_TIMEOUT_MILLISECONDS);
	json_t *more =
		json_pack("{s:I, s:b, s:b, s:b, s:b, s:o*}", "timeout", timeout * MILLISECOND,
	                  "awaits_pid", in_background, "detach", in_background, "awaits_output",
	                  !in_background, "marks_events", !in_background, "workdir",
	                  cwd.path.data ? wire_from_bytes(cwd.path.data) : NULL);
	CLEANUP(run_free) struct run run = { call };
	AUTO_JSON json_t *done = NULL;
	rc = execute(&run, script, more, &done, err);
	if (rc < 0)
		return rc;
	return in_background ? give_start(call, json_object_get(done, "command"), out_result, err)
	                     : give_end(&run, done, out_result, err);
}

/* The process may be one that a command has left behind. */
int tool_commands_kill(struct tool_call *call, json_t **out_result, struct error *err)
{
	json_int_t pid = mcp_integer_or(call->arguments, "pid", 0);
	AUTO_JSON json_t *answer = NULL;
	int rc = tool_call_request(call,
	                           binding_request(call, "kill", json_pack("{s:I}", "pid", pid)),
	                           NULL, &answer, err);
	if (rc == 0 && !json_get_flag(answer, "killed")) {
		char script[64];
		CLEANUP(run_free) struct run run = { call };
		AUTO_JSON json_t *done = NULL;
		(void)snprintf(script, sizeof(script), "kill -KILL %lld", pid);
		rc = execute(&run, script, json_object(), &done, err);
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
