/* finish.c - `jobfs finish`, `cancel` and `wait`, which return once the job has finished. */
#include <stdlib.h>
#include <string.h>

#include "fs/base/json.h"
#include "tools/jobfs/attach.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

/* Makes the request `op`, and prints the job's summary. `exit_status` maps the job's record to our
 * exit status. */
static int request_and_summarize(const struct invocation *call, const char *op,
                                 int (*exit_status)(const json_t *job), struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, invocation_request(call, op, call->operands[0]), NULL,
	                      &result, err);
	if (rc < 0)
		return rc;
	const json_t *job = json_object_get(result, "job");
	if (call->json)
		output_json(job);
	summary_print_job(result, call->quiet || call->json);
	return exit_status(job);
}

static bool field_equals(const json_t *job, const char *key, const char *word)
{
	return strcmp(json_get_text_or_empty(job, key), word) == 0;
}

static int exit_by_success(const json_t *job)
{
	return field_equals(job, "status", "success") ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int exit_by_files_kept(const json_t *job)
{
	return field_equals(job, "end_reason", "store_error") ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int finish_job(const struct invocation *call, struct error *err)
{
	return request_and_summarize(call, "finish", exit_by_success, err);
}

static int cancel_job(const struct invocation *call, struct error *err)
{
	return request_and_summarize(call, "cancel", exit_by_files_kept, err);
}

static int await_job(const struct invocation *call, struct error *err)
{
	return request_and_summarize(call, "wait", summary_exit_code, err);
}

static const struct option_spec end_options[] = {
	{ "--quiet", NULL, "print no summary", option_quiet, .alias = "-q" },
	{ 0 },
};

const struct cli_command cmd_finish = {
	.name = "finish",
	.operands = "JOB",
	.summary = "End a job as a success, and keep its files",
	.options = end_options,
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.takes_job_id = true,
	.run = finish_job,
};

const struct cli_command cmd_cancel = {
	.name = "cancel",
	.operands = "JOB",
	.summary = "Interrupt a job, and keep its files",
	.options = end_options,
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.takes_job_id = true,
	.run = cancel_job,
};

const struct cli_command cmd_wait = {
	.name = "wait",
	.operands = "JOB",
	.summary = "Wait until a job has finished, and exit as it did",
	.options = end_options,
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.takes_job_id = true,
	.exits_as_job = true,
	.run = await_job,
};
