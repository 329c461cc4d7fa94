/* run.c - `jobfs run`, `create` and `exec`: starting jobs and commands. */
#include <stdio.h>

#include "fs/base/json.h"
#include "tools/jobfs/attach.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/job_options.h"

static void print_id(const json_t *result)
{
	printf("%s\n", json_get_text_or_empty(json_object_get(result, "job"), "job_id"));
}

static int run(const struct invocation *call, struct error *err)
{
	const struct job_spec *spec = &call->spec;
	bool may_have_image = spec->image || spec->template || spec->from;
	if (!call->operands[0] && !may_have_image)
		return error_msg(err, EINVAL, "the command is missing: use 'jobfs run -- CMD...'");
	AUTO_JSON json_t *detached = NULL;
	int status = attach_run_command(call, invocation_request(call, "run", NULL), call->operands,
	                                &detached, err);
	if (detached)
		print_id(detached);
	return status;
}

static int exec(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *detached = NULL;
	int status = attach_run_command(call, invocation_request(call, "exec", call->operands[0]),
	                                call->operands + 1, &detached, err);
	if (detached)
		printf("%lld\n", json_get_integer(json_object_get(detached, "command"), "number"));
	return status;
}

static int create(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, invocation_request(call, "run", NULL), NULL, &result,
	                      err);
	if (rc < 0)
		return rc;
	const json_t *job = json_object_get(result, "job");
	const char *failure = json_get_text(job, "error");
	if (failure)
		return error_msg(err, ECANCELED, "%s", failure);
	if (call->json)
		output_json(job);
	else
		print_id(result);
	return 0;
}

static const struct option_spec run_options[] = {
	{ "--detach", NULL, "print the job's id and return; its output is in the logs", option_flag,
	  "detach", "-d" },
	{ "--keep", NULL, "leave the job running for `jobfs exec`", option_flag, "keep" },
	{ "--quiet", NULL, "print no summary", option_quiet, .alias = "-q" },
	{ 0 },
};

const struct cli_command cmd_run = {
	.name = "run",
	.operands = "-- CMD...",
	.summary = "Run a command in a sandbox and keep its files",
	.options = run_options,
	.takes_job_options = true,
	.max_operands = SIZE_MAX,
	.wraps_command = true,
	.exits_as_job = true,
	.run = run,
};

const struct cli_command cmd_create = {
	.name = "create",
	.operands = "",
	.summary = "Start a job for many commands, and print its id",
	.takes_job_options = true,
	.supports_json = true,
	.run = create,
};

const struct cli_command cmd_exec = {
	.name = "exec",
	.operands = "JOB -- CMD...",
	.summary = "Run a command in a job's sandbox",
	.options = exec_options,
	.min_operands = 2,
	.max_operands = SIZE_MAX,
	.takes_job_id = true,
	.wraps_command = true,
	.exits_as_job = true,
	.run = exec,
};
