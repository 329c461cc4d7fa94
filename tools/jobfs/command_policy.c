/* command_policy.c - `policy`, and those of its commands that only give advice. */
#include <signal.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "tools/jobfs/job_options.h"
#include "tools/jobfs/output.h"
#include "tools/jobfs/request.h"

static void print_line(const char *line)
{
	AUTO_BUFFER struct buffer safe = { 0 };
	printf("%s\n", text_for_terminal(&safe, line));
}

static void print_warning(const char *line)
{
	output_say("warning: %s", line);
}

static int print_lines(const json_t *result, const char *key, void (*print)(const char *line),
                       struct error *err)
{
	AUTO_FREE char *text = wire_to_bytes(json_object_get(result, key));
	if (!text)
		return error_unexpected(err);
	char *rest = NULL;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		print(line);
	return output_flush(err);
}

/* Only a sandbox shows whether this machine can enforce every field, so a job is made that runs
 * nothing, and is removed again. Should we be killed, its timeout ends it. */
static int try_in_a_job(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	json_t *request = json_pack("{s:s, s:b, s:O, s:I, s:i}", "op", "run", "trial", true,
	                            "policy", json_object_get(call->request, "policy"), "timeout",
	                            (json_int_t)60 * SECOND, "idle_timeout", 0);
	int rc = request_make(call->store, request, NULL, &result, err);
	if (rc < 0)
		return rc;
	const json_t *job = json_object_get(result, "job");
	const char *failure = text_at(job, "error");
	json_t *id = json_object_get(job, "job_id");
	if (!failure)
		rc = request_make(call->store, json_pack("{s:s, s:O}", "op", "finish", "job", id),
		                  NULL, NULL, err);
	if (rc == 0)
		rc = request_make(call->store,
		                  json_pack("{s:s, s:[O]}", "op", "remove", "jobs", id), NULL, NULL,
		                  err);
	return failure ? error_say(err, ENOTSUP, "%s", failure) : rc;
}

/* A signal waits until the job is gone, which would otherwise stay. */
static int try_uninterrupted(const struct invocation *call, struct error *err)
{
	sigset_t held, old;
	sigemptyset(&held);
	sigaddset(&held, SIGINT);
	sigaddset(&held, SIGTERM);
	sigaddset(&held, SIGHUP);
	sigaddset(&held, SIGPIPE);
	sigprocmask(SIG_BLOCK, &held, &old);
	int rc = try_in_a_job(call, err);
	sigprocmask(SIG_SETMASK, &old, NULL);
	return rc < 0 ? error_wrap(err, rc, "try it in a job") : 0;
}

static int check(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	struct invocation copy = *call;
	int rc = option_policy(&copy, "policy", call->operands[0], err)
	                 ?: request_make(call->store, invocation_request(call, "explain", NULL),
	                                 NULL, &result, err);
	if (rc == 0)
		rc = print_lines(result, "text", print_line, err)
		             ?: print_lines(result, "warnings", print_warning, err);
	return rc ?: try_uninterrupted(call, err);
}

static int suggest(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	return request_make(call->store, invocation_request(call, "suggest", call->operands[0]),
	                    NULL, &result, err)
	               ?: print_lines(result, "text", print_line, err);
}

static const struct command command_policy_check = {
	.name = "policy check",
	.operands = "FILE",
	.summary = "Explain a policy, warn of broad grants, and try it",
	.least = 1,
	.most = 1,
	.run = check,
};

static const struct command command_policy_suggest = {
	.name = "policy suggest",
	.operands = "JOB",
	.summary = "Print the entries that would allow what a job was denied",
	.least = 1,
	.most = 1,
	.names_job = true,
	.run = suggest,
};

static const struct command *const subcommands[] = {
	&command_policy_check,
	&command_policy_suggest,
	&command_policy_set,
	NULL,
};

const struct command command_policy = {
	.name = "policy",
	.operands = "COMMAND",
	.summary = "Check a policy, or see and change what a job may reach",
	.subcommands = subcommands,
};
