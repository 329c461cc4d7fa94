/* run.c - `jobfs run`, `create` and `exec`: starting jobs and commands. */
#include <stdio.h>

#include "fs/base/json.h"
#include "tools/jobfs/attach.h"
#include "tools/jobfs/job_options.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"

static void print_id(const json_t *result)
{
	printf("%s\n", text_or_empty(json_object_get(result, "job"), "job_id"));
}

static int run(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *detached = NULL;
	int status = attend_command(call, invocation_request(call, "run", NULL), call->operands,
	                            &detached, err);
	if (detached)
		print_id(detached);
	return status;
}

static int exec(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *detached = NULL;
	int status = attend_command(call, invocation_request(call, "exec", call->operands[0]),
	                            call->operands + 1, &detached, err);
	if (detached)
		printf("%lld\n", integer_at(json_object_get(detached, "command"), "number"));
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
	const char *failure = text_at(job, "error");
	if (failure)
		return error_say(err, ECANCELED, "%s", failure);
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

const struct command command_run = {
	.name = "run",
	.operands = "-- CMD...",
	.summary = "Run a command in a sandbox and keep its files",
	.options = run_options,
	.shared_options = job_options,
	.least = 1,
	.most = SIZE_MAX,
	.wraps_command = true,
	.exits_as_job = true,
	.run = run,
};

const struct command command_create = {
	.name = "create",
	.operands = "",
	.summary = "Start a job for many commands, and print its id",
	.shared_options = job_options,
	.reports = true,
	.run = create,
};

const struct command command_exec = {
	.name = "exec",
	.operands = "JOB -- CMD...",
	.summary = "Run a command in a job's sandbox",
	.options = exec_options,
	.least = 2,
	.most = SIZE_MAX,
	.names_job = true,
	.wraps_command = true,
	.exits_as_job = true,
	.run = exec,
};
