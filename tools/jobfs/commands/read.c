/* read.c - `jobfs cat`, `logs` and `events`: stored bytes, as they were written. */
#include <signal.h>
#include <unistd.h>

#include "fs/base/json.h"
#include "fs/base/units.h"
#include "tools/jobfs/attach.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

static int copy_stream(void *stdio_fd, int pipes[3], struct error *err)
{
	if (pipes[STDOUT_FILENO] < 0)
		return error_msg(err, EBADMSG, "the daemon sent the wrong pipes");
	return pump_copy(pipes[STDOUT_FILENO], *(int *)stdio_fd, err);
}

static int print_stream(const struct invocation *call, json_t *request, int stdio_fd,
                        struct error *err)
{
	struct reply_handlers handlers = { .streams = copy_stream, .context = &stdio_fd };
	return request_make(call->store, request, &handlers, NULL, err);
}

static int cat(const struct invocation *call, struct error *err)
{
	json_t *request = json_pack("{s:s, s:s, s:o}", "op", "cat", "job", call->operands[0],
	                            "path", wire_from_bytes(call->operands[1]));
	return print_stream(call, request, STDOUT_FILENO, err);
}

static int print_log(const struct invocation *call, const char *stream, int stdio_fd,
                     struct error *err)
{
	json_t *request = json_pack("{s:s, s:s, s:s}", "op", "log", "job", call->operands[0],
	                            "stream", stream);
	return print_stream(call, request, stdio_fd, err);
}

static int start_pumps(void *pumps, int pipes[3], struct error *err)
{
	return pumps_start(pumps, pipes, err);
}

/* Unlike a plain copy, pumps notice a reader that leaves while nothing is being written. */
static int follow(const struct invocation *call, const char *op, struct error *err)
{
	(void)signal(SIGPIPE, SIG_IGN);
	struct pumps *pumps = pumps_new();
	if (!pumps)
		return error_oom(err);
	int rc = request_make(call->store, invocation_request(call, op, call->operands[0]),
	                      &(struct reply_handlers){ .streams = start_pumps, .context = pumps },
	                      NULL, err);
	int drain_rc = pumps_finish(pumps, rc < 0, rc < 0 ? NULL : err);
	return rc ?: drain_rc;
}

static int events(const struct invocation *call, struct error *err)
{
	return follow(call, "events", err);
}

static int logs(const struct invocation *call, struct error *err)
{
	if (json_object_get(call->request, "follow"))
		return follow(call, "log", err);
	const char *only = json_get_text(call->request, "stream");
	if (only)
		return print_log(call, only, STDOUT_FILENO, err);
	int rc = print_log(call, "stdout", STDOUT_FILENO, err);
	if (rc < 0)
		return rc;
	return print_log(call, "stderr", STDERR_FILENO, err);
}

static int choose_stream(struct invocation *call, const char *stream, const char *value,
                         struct error *err)
{
	if (json_object_get(call->request, "stream"))
		return error_msg(err, EINVAL, "choose one stream, or neither to get both");
	return option_set_json(call, "stream", json_string(stream), err);
}

static const struct option_spec logs_options[] = {
	{ "--stdout", NULL, "print only its stdout", choose_stream, "stdout" },
	{ "--stderr", NULL, "print only its stderr, on stdout", choose_stream, "stderr" },
	{ "--follow", NULL, "go on until the job has finished", option_flag, "follow", "-f" },
	{ 0 },
};

static int set_after(struct invocation *call, const char *key, const char *value, struct error *err)
{
	uint64_t id = 0;
	int rc = count_parse(value, &id, err);
	if (rc < 0)
		return rc;
	return option_set_json(call, key, json_integer((json_int_t)id), err);
}

static const struct option_spec events_options[] = {
	{ "--after", "N", "leave out the events up to this id", set_after, "after" },
	{ "--follow", NULL, "go on until the job has finished", option_flag, "follow", "-f" },
	{ 0 },
};

const struct cli_command cmd_cat = {
	.name = "cat",
	.operands = "JOB PATH",
	.summary = "Print a job's file, by its path or its artifact id",
	.min_operands = 2,
	.max_operands = 2,
	.takes_job_id = true,
	.run = cat,
};

const struct cli_command cmd_logs = {
	.name = "logs",
	.operands = "JOB",
	.summary = "Replay a job's stdout and stderr",
	.options = logs_options,
	.min_operands = 1,
	.max_operands = 1,
	.takes_job_id = true,
	.run = logs,
};

const struct cli_command cmd_events = {
	.name = "events",
	.operands = "JOB",
	.summary = "Print a job's events, one JSON object a line",
	.options = events_options,
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.takes_job_id = true,
	.run = events,
};
