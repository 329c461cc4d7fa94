/* list.c - `jobfs ls` and `jobfs show`: the records of jobs and artifacts. */
#include <stdio.h>
#include <strings.h>

#include "runner/job/statuses.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/display.h"

static const struct display_field job_columns[] = {
	{ "JOB", "job_id", display_plain },
	{ "STATUS", "status", display_plain },
	{ "EXIT", "exit_code", display_plain, .align_right = true },
	{ "CREATED", "created_at", display_time },
	{ "FILES", "artifacts", display_plain, "usage", .align_right = true },
	{ "SIZE", "bytes", display_size, "usage", .align_right = true },
	{ "COMMAND", "command", display_command_start },
	{ 0 },
};

static const struct display_field artifact_columns[] = {
	{ "SIZE", "size_bytes", display_size, .align_right = true },
	{ "STATUS", "status", display_plain },
	{ "TYPE", "mime_type", display_plain },
	{ "PATH", "path", display_path },
	{ 0 },
};

_Static_assert(ARRAY_SIZE(job_columns) - 1 <= TABLE_COLUMNS_MAX, "too many columns");

static const struct display_field job_fields[] = {
	{ "job", "job_id", display_plain },
	{ "status", "status", display_plain },
	{ "end reason", "end_reason", display_plain },
	{ "exit code", "exit_code", display_plain },
	{ "error", "error", display_plain },
	{ "command", "command", display_command },
	{ "labels", "labels", display_labels },
	{ "tenant", "tenant", display_plain },
	{ "template", "template", display_plain },
	{ "image", "image", display_plain },
	{ "artifacts at", "artifacts_dir", display_plain },
	{ "created", "created_at", display_time },
	{ "finished", "finished_at", display_time },
	{ "duration", "seconds", display_seconds, "usage" },
	{ "commands", "commands", display_plain, "usage" },
	{ "cpu time", "cpu_seconds", display_seconds, "usage" },
	{ "peak memory", "peak_memory_bytes", display_size, "usage" },
	{ "written", "bytes_written", display_size, "usage" },
	{ "files", "artifacts", display_plain, "usage" },
	{ "incomplete", "incomplete", display_plain, "usage" },
	{ "size", "bytes", display_size, "usage" },
	{ "root size", "root_bytes", display_size, "usage" },
	{ "policy hash", "policy_hash", display_plain },
	{ 0 },
};

static json_t *listing_request(const struct invocation *call)
{
	const char *job = call->operands[0];
	return invocation_request(call, job ? "artifacts" : "jobs", job);
}

static int list_as_table(const struct invocation *call, struct error *err)
{
	const char *job = call->operands[0];
	CLEANUP(table_free)
	struct table table = { .columns = job ? artifact_columns : job_columns };
	struct reply_handlers handlers = { .row = table_add, .context = &table };
	int rc = request_make(call->store, listing_request(call), &handlers, NULL, err);
	if (rc < 0)
		return rc;
	return table_flush(&table, err);
}

struct json_listing {
	bool of_artifacts;
	bool begun;
};

/* Prints the document's opening. Call it with the first row or the result, either of which has the
 * id that `latest` stands for. */
static void begin_json(struct json_listing *listing, const json_t *record)
{
	if (listing->of_artifacts) {
		printf("{\"job_id\": ");
		output_json_inline(json_object_get(record, "job_id") ?: json_null());
		printf(", \"artifacts\": [");
	} else {
		printf("{\"jobs\": [");
	}
	listing->begun = true;
}

static int print_json_row(void *context, const json_t *row, struct error *err)
{
	struct json_listing *listing = context;
	if (listing->begun)
		printf(",");
	else
		begin_json(listing, row);
	printf("\n  ");
	output_json_inline(row);
	return output_check(err);
}

static int list_as_json(const struct invocation *call, struct error *err)
{
	const char *job = call->operands[0];
	struct json_listing listing = { .of_artifacts = job != NULL };
	struct reply_handlers handlers = { .row = print_json_row, .context = &listing };
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, listing_request(call), &handlers, &result, err);
	if (rc < 0)
		return rc;
	if (listing.begun)
		printf("\n");
	else
		begin_json(&listing, result);
	printf("]}\n");
	return 0;
}

static int list(const struct invocation *call, struct error *err)
{
	if (call->operands[0] && json_object_size(call->request) > 0) {
		output_message("--label, --status and --tenant choose among jobs: leave out '%s'",
		               call->operands[0]);
		return EXIT_USAGE;
	}
	return call->json ? list_as_json(call, err) : list_as_table(call, err);
}

static int show(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *job = NULL;
	json_t *request = json_pack("{s:s, s:s}", "op", "show", "job", call->operands[0]);
	int rc = request_make(call->store, request, NULL, &job, err);
	if (rc < 0)
		return rc;
	if (!call->json)
		return display_print_fields(job_fields, job, err);
	output_json(job);
	return 0;
}

const char *const job_statuses[] = { JOB_STATUS_NAMES, NULL };

static int add_status(struct invocation *call, const char *key, const char *value,
                      struct error *err)
{
	for (const char *const *status = job_statuses; *status; status++)
		if (strcasecmp(value, *status) == 0)
			return option_append(call, key, *status, err);
	return error_msg(err, EINVAL,
	                 "'%.100s' is none of submitted, running, success, failure and interrupted",
	                 value);
}

static const struct option_spec ls_options[] = {
	{ "--label", "NAME=VALUE", "only jobs with this label, and with each other one",
	  option_label, "labels" },
	{ "--status", "STATUS", "only jobs with this status, or with another one given", add_status,
	  "statuses" },
	{ "--tenant", "NAME", "only this tenant's jobs", option_tenant, "tenant" },
	{ 0 },
};

const struct cli_command cmd_ls = {
	.name = "ls",
	.operands = "[JOB]",
	.summary = "List the jobs, or the files of one",
	.options = ls_options,
	.max_operands = 1,
	.supports_json = true,
	.takes_job_id = true,
	.run = list,
};

const struct cli_command cmd_show = {
	.name = "show",
	.operands = "JOB",
	.summary = "Show a job's record",
	.min_operands = 1,
	.max_operands = 1,
	.supports_json = true,
	.takes_job_id = true,
	.run = show,
};
