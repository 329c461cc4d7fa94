/* exec.c - runs a command in a running job, and replies with its output. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/api/http/json_fields.h"
#include "runner/api/rest/internal.h"
#include "runner/job/command/subscriber.h"

/* The most of each stream in a reply. The rest is read and dropped, so that the command runs on;
 * the logs have it. */
#define OUTPUT_BYTES_MAX MIB

struct rest_execution {
	struct command_request request;
	char **argv, **env;
	struct job_command *command;
	struct command_status status;
	struct output_capture outputs[2];
};

#define AT(member) offsetof(struct rest_execution, member)

static const struct json_field fields[] = {
	{ "command", AT(argv), json_field_command },
	{ "timeout", AT(request.timeout), json_field_duration },
	{ "env", AT(env), json_field_env },
	{ "workdir", AT(request.workdir), json_field_text },
	{ "user", AT(request.user), json_field_text },
	{ "detach", AT(request.detached), json_field_flag },
	{ 0 },
};

static void execution_free(struct rest_execution *execution)
{
	buffer_free(&execution->outputs[0].bytes);
	buffer_free(&execution->outputs[1].bytes);
	subscriber_free(execution->request.subscriber);
	command_release(execution->command);
	wire_vector_free(execution->argv);
	wire_vector_free(execution->env);
}

static int start(struct http_call *call, struct rest_execution *execution, struct error *err)
{
	int rc = json_fields_read(call->body, fields, execution, err);
	if (rc < 0)
		return rc;
	if (!execution->argv)
		return error_msg(err, EINVAL, "command: is required");
	execution->request.argv = (const char *const *)execution->argv;
	execution->request.env = (const char *const *)execution->env;
	rc = subscriber_new(execution->request.detached ? SUBSCRIBE_STATUS : SUBSCRIBE_OUTPUT,
	                    &execution->request.subscriber, err);
	if (rc < 0)
		return rc;
	rc = jobs_exec(call->jobs, &call->job, &execution->request, &execution->command, err);
	if (rc == -ESRCH)
		return error_msg(err, ESRCH,
		                 "the job '%s' has ended: submit another with it as 'from' to go "
		                 "on with its files",
		                 call->job.name);
	if (rc == -E2BIG)
		return error_msg(err, EINVAL, "env: with the job's, more than the limit of %d",
		                 SANDBOX_VARIABLES_MAX);
	return rc;
}

/* Cuts the output to the limit. No character is cut in two, which would make good text look bad, so
 * the capture holds one byte more than the limit. */
static void truncate_output(struct buffer *bytes)
{
	if (bytes->size <= OUTPUT_BYTES_MAX)
		return;
	size_t size = OUTPUT_BYTES_MAX;
	while (size > OUTPUT_BYTES_MAX - 3 && (bytes->data[size] & 0xc0) == 0x80)
		size--;
	buffer_splice(bytes, size, bytes->size - size, "", 0);
}

static int follow(struct http_call *call, struct rest_execution *execution, struct error *err)
{
	struct output_capture *outputs = execution->outputs;
	outputs[0].head_max = outputs[1].head_max = OUTPUT_BYTES_MAX + 1;
	struct command_wait wait = { execution->request.detached ? COMMAND_STARTED : COMMAND_DONE,
		                     NEVER, http_call_waiter(call), outputs };
	int rc = subscriber_wait(execution->request.subscriber, &wait, &execution->status, err);
	truncate_output(&outputs[0].bytes);
	truncate_output(&outputs[1].bytes);
	return rc;
}

/* Returns the bytes as a string of valid UTF-8. NULs are kept. */
static json_t *as_text(const char *bytes, size_t size)
{
	AUTO_BUFFER struct buffer text = { 0 };
	for (const char *end = bytes + size; bytes < end; bytes += strlen(bytes) + 1) {
		text_as_utf8(&text, bytes);
		if (bytes + strlen(bytes) < end)
			buffer_append(&text, "", 1);
	}
	return text.failed ? NULL : json_stringn(buffer_text(&text), text.size);
}

static json_t *describe_output(const struct output_capture *output)
{
	return output->bytes.failed ? NULL
	                            : as_text(buffer_text(&output->bytes), output->bytes.size);
}

/* A detached command that has started reports no end, however quick it was. */
static json_t *describe(const struct rest_execution *execution)
{
	const struct command_status *status = &execution->status;
	const struct output_capture *outputs = execution->outputs;
	const struct error *failure = &status->failure;
	bool has_ended = !execution->request.detached || !status->started;
	return json_pack("{s:I, s:o, s:o, s:o, s:b, s:o}", "number", (json_int_t)status->number,
	                 "exit_code", has_ended ? json_integer(status->exit_code) : json_null(),
	                 "stdout", describe_output(&outputs[0]), "stderr",
	                 describe_output(&outputs[1]), "truncated",
	                 MAX(outputs[0].size, outputs[1].size) > OUTPUT_BYTES_MAX, "error",
	                 has_ended && failure->code ? as_text(failure->text, strlen(failure->text))
	                                            : json_null());
}

int rest_exec(struct http_call *call, struct error *err)
{
	CLEANUP(execution_free) struct rest_execution execution = { 0 };
	int rc = start(call, &execution, err);
	if (rc < 0)
		return rc;
	rc = follow(call, &execution, err);
	if (rc < 0) {
		command_kill(execution.command);
		return rc;
	}
	return http_call_reply_json(call, 200, describe(&execution), err);
}
