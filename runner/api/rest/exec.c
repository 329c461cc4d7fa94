/* A command in a job that runs, with its output in the reply. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/api/http/json_fields.h"
#include "runner/api/rest/internal.h"
#include "runner/job/command/command.h"

/* Of each stream. The rest is read and dropped, so that the command runs on; the logs have it. */
#define OUTPUT_BYTES_MAX MIB

struct exec_output {
	int fd;
	struct buffer bytes;
	bool is_cut;
};

struct execution {
	struct command_request request;
	char **argv, **env;
	struct job_command *command;
	struct command_status status;
	struct exec_output outputs[2];
};

#define AT(member) offsetof(struct execution, member)

static const struct json_field fields[] = {
	{ "command", AT(argv), json_field_command },
	{ "timeout", AT(request.timeout), json_field_duration },
	{ "env", AT(env), json_field_env },
	{ "workdir", AT(request.workdir), json_field_text },
	{ "detach", AT(request.detached), json_field_flag },
	{ 0 },
};

static void execution_free(struct execution *execution)
{
	for (size_t i = 0; i < ARRAY_SIZE(execution->outputs); i++) {
		close_fd(&execution->outputs[i].fd);
		buffer_free(&execution->outputs[i].bytes);
	}
	command_release(execution->command);
	wire_vector_free(execution->argv);
	wire_vector_free(execution->env);
}

static int start(struct http_call *call, struct execution *execution, struct error *err)
{
	int rc = json_fields_read(call->body, fields, execution, err);
	if (rc < 0)
		return rc;
	if (!execution->argv)
		return error_msg(err, EINVAL, "command: is required");
	execution->request.argv = (const char *const *)execution->argv;
	execution->request.env = (const char *const *)execution->env;
	rc = jobs_exec(call->jobs, &call->job, &execution->request, &execution->command, err);
	if (rc == -ESRCH)
		return error_msg(err, ESRCH,
		                 "the job '%s' has ended: submit another with it as 'from' to go "
		                 "on with its files",
		                 call->job.name);
	if (rc == -E2BIG)
		return error_msg(err, EINVAL, "env: with the job's, more than the limit of %d",
		                 SANDBOX_VARIABLES_MAX);
	if (rc < 0)
		return rc;

	int stdio[3] = { -1, -1, -1 };
	command_take_stdio(execution->command, stdio);
	close_fd(&stdio[STDIN_FILENO]);
	execution->outputs[0].fd = stdio[STDOUT_FILENO];
	execution->outputs[1].fd = stdio[STDERR_FILENO];
	return 0;
}

static void take_output(struct exec_output *output)
{
	char block[16 * KIB];
	ssize_t got = TEMP_FAILURE_RETRY(read(output->fd, block, sizeof(block)));
	if (got <= 0) {
		close_fd(&output->fd);
		return;
	}
	size_t kept = output->is_cut ? 0 : MIN((size_t)got, OUTPUT_BYTES_MAX - output->bytes.size);
	buffer_append(&output->bytes, block, kept);
	if (kept == (size_t)got || output->is_cut)
		return;

	/* No character is cut in two, which would make good text look bad. */
	output->is_cut = true;
	struct buffer *bytes = &output->bytes;
	char next = block[kept];
	for (int back = 0; back < 3 && (next & 0xc0) == 0x80 && !bytes->failed; back++) {
		next = bytes->data[bytes->size - 1];
		buffer_splice(bytes, bytes->size - 1, 1, "", 0);
	}
}

static int attend(struct http_call *call, struct execution *execution, struct error *err)
{
	const struct command_status *status = &execution->status;
	struct exec_output *outputs = execution->outputs;
	for (;;) {
		command_status(execution->command, &execution->status);
		if (execution->request.detached && status->started)
			return 0;
		if (status->done && outputs[0].fd < 0 && outputs[1].fd < 0)
			return 0;
		struct pollfd waits[] = { { outputs[0].fd, POLLIN },
			                  { outputs[1].fd, POLLIN },
			                  { command_status_fd(execution->command), POLLIN } };
		int rc = http_call_poll(call, waits, ARRAY_SIZE(waits), NEVER, err);
		if (rc < 0)
			return rc;
		for (size_t i = 0; i < ARRAY_SIZE(execution->outputs); i++)
			if (waits[i].revents)
				take_output(&outputs[i]);
	}
}

/* NULs are kept. */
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

static json_t *describe_output(const struct exec_output *output)
{
	return output->bytes.failed ? NULL
	                            : as_text(buffer_text(&output->bytes), output->bytes.size);
}

/* A detached command that has started tells no more, however quick it was. */
static json_t *describe(const struct execution *execution)
{
	const struct command_status *status = &execution->status;
	const struct exec_output *outputs = execution->outputs;
	const struct error *failure = &status->failure;
	bool has_ended = !execution->request.detached || !status->started;
	return json_pack(
		"{s:I, s:o, s:o, s:o, s:b, s:o}", "number", (json_int_t)status->number, "exit_code",
		has_ended ? json_integer(status->exit_code) : json_null(), "stdout",
		describe_output(&outputs[0]), "stderr", describe_output(&outputs[1]), "truncated",
		outputs[0].is_cut || outputs[1].is_cut || status->output_truncated, "error",
		has_ended && failure->code ? as_text(failure->text, strlen(failure->text))
					   : json_null());
}

int rest_exec(struct http_call *call, struct error *err)
{
	CLEANUP(execution_free) struct execution execution = { .outputs = { { -1 }, { -1 } } };
	int rc = start(call, &execution, err);
	if (rc < 0)
		return rc;
	rc = attend(call, &execution, err);
	if (rc < 0) {
		command_kill(execution.command);
		return rc;
	}
	return http_call_reply_json(call, 200, describe(&execution), err);
}
