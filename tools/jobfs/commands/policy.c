/* policy.c - `jobfs policy check`, `suggest` and `set`. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/job_options.h"

static void print_line(const char *line)
{
	AUTO_BUFFER struct buffer safe = { 0 };
	printf("%s\n", text_for_terminal(&safe, line));
}

static void print_warning(const char *line)
{
	output_message("warning: %s", line);
}

static int print_lines(const json_t *result, const char *key, void (*print)(const char *line),
                       struct error *err)
{
	AUTO_FREE char *text = wire_to_bytes(json_object_get(result, key));
	if (!text)
		return error_unexpected_reply(err);
	char *rest = NULL;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		print(line);
	return output_flush(err);
}

/* Makes a request that carries a policy. `job` may be NULL. */
static int request_with_policy(const struct invocation *call, const char *op, const char *job,
                               const struct policy_source *policy, json_t **out_result,
                               struct error *err)
{
	json_t *request = json_pack("{s:s, s:s*, s:o}", "op", op, "job", job, "policy",
	                            policy_source_encode(policy));
	return request_make(call->store, request, NULL, out_result, err);
}

static int check_policy(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	CLEANUP(policy_source_free) struct policy_source policy = { 0 };
	int rc = policy_source_read(call->operands[0], &policy, err);
	if (rc < 0)
		return rc;
	rc = request_with_policy(call, "explain", NULL, &policy, &result, err);
	if (rc < 0)
		return rc;
	rc = print_lines(result, "text", print_line, err);
	if (rc < 0)
		return rc;
	rc = print_lines(result, "warnings", print_warning, err);
	if (rc < 0)
		return rc;
	rc = request_with_policy(call, "try_policy", NULL, &policy, NULL, err);
	return rc < 0 ? error_wrap(err, rc, "try it in a job") : 0;
}

static int suggest_policy(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, invocation_request(call, "suggest", call->operands[0]),
	                      NULL, &result, err);
	if (rc < 0)
		return rc;
	return print_lines(result, "text", print_line, err);
}

static const struct cli_command cmd_policy_check = {
	.name = "policy check",
	.operands = "FILE",
	.summary = "Explain a policy, warn of broad grants, and try it",
	.min_operands = 1,
	.max_operands = 1,
	.run = check_policy,
};

static const struct cli_command cmd_policy_suggest = {
	.name = "policy suggest",
	.operands = "JOB",
	.summary = "Print the entries that would allow what a job was denied",
	.min_operands = 1,
	.max_operands = 1,
	.takes_job_id = true,
	.run = suggest_policy,
};

static const struct cli_command *const subcommands[] = {
	&cmd_policy_check,
	&cmd_policy_suggest,
	&cmd_policy_set,
	NULL,
};

const struct cli_command cmd_policy = {
	.name = "policy",
	.operands = "COMMAND",
	.summary = "Check a policy, or see and change what a job may reach",
	.subcommands = subcommands,
};

static int set_policy(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	CLEANUP(policy_source_free) struct policy_source policy = { 0 };
	int rc = policy_source_read(call->operands[1], &policy, err);
	if (rc == 0)
		rc = request_with_policy(call, "set_policy", call->operands[0], &policy, &result,
		                         err);
	if (rc == 0 && call->json)
		output_json(result);
	return rc;
}

const struct cli_command cmd_policy_set = {
	.name = "policy set",
	.operands = "JOB FILE",
	.summary = "Replace a running job's network rules",
	.min_operands = 2,
	.max_operands = 2,
	.supports_json = true,
	.takes_job_id = true,
	.run = set_policy,
};
