/* list.c - `jobfs ls` and `jobfs show`: the records of jobs and artifacts. */
#include <stdio.h>
#include <strings.h>

#include "runner/job/statuses.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/display.h"

static const struct field job_columns[] = {
	{ "JOB", "job_id", field_plain },
	{ "STATUS", "status", field_plain },
	{ "EXIT", "exit_code", field_plain, .flush_right = true },
	{ "CREATED", "created_at", field_time },
	{ "FILES", "artifacts", field_plain, "usage", .flush_right = true },
	{ "SIZE", "bytes", field_size, "usage", .flush_right = true },
	{ "COMMAND", "command", field_command_start },
	{ 0 },
};

static const struct field artifact_columns[] = {
	{ "SIZE", "size_bytes", field_size, .flush_right = true },
	{ "STATUS", "status", field_plain },
	{ "TYPE", "mime_type", field_plain },
	{ "PATH", "path", field_path },
	{ 0 },
};

_Static_assert(ARRAY_SIZE(job_columns) - 1 <= TABLE_COLUMNS_MAX, "too many columns");

static const struct field job_fields[] = {
	{ "job", "job_id", field_plain },
	{ "status", "status", field_plain },
	{ "end reason", "end_reason", field_plain },
	{ "exit code", "exit_code", field_plain },
	{ "error", "error", field_plain },
	{ "command", "command", field_command },
	{ "labels", "labels", field_labels },
	{ "tenant", "tenant", field_plain },
	{ "created", "created_at", field_time },
	{ "finished", "finished_at", field_time },
	{ "duration", "seconds", field_seconds, "usage" },
	{ "commands", "commands", field_plain, "usage" },
	{ "cpu time", "cpu_seconds", field_seconds, "usage" },
	{ "peak memory", "peak_memory_bytes", field_size, "usage" },
	{ "written", "bytes_written", field_size, "usage" },
	{ "files", "artifacts", field_plain, "usage" },
	{ "incomplete", "incomplete", field_plain, "usage" },
	{ "size", "bytes", field_size, "usage" },
	{ "policy hash", "policy_hash", field_plain },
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
	struct receiver receiver = { .row = table_add, .context = &table };
	return request_make(call->store, listing_request(call), &receiver, NULL, err)
	               ?: table_flush(&table, err);
}

struct json_listing {
	bool of_artifacts;
	bool begun;
};

/* Put off until the first row or the result, either of which tells the id behind `latest`. */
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
	struct receiver receiver = { .row = print_json_row, .context = &listing };
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, listing_request(call), &receiver, &result, err);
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
		output_say("--label, --status and --tenant choose among jobs: leave out '%s'",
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
		return fields_print(job_fields, job, err);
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
	return error_say(err, EINVAL,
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

const struct command command_ls = {
	.name = "ls",
	.operands = "[JOB]",
	.summary = "List the jobs, or the files of one",
	.options = ls_options,
	.most = 1,
	.reports = true,
	.names_job = true,
	.run = list,
};

const struct command command_show = {
	.name = "show",
	.operands = "JOB",
	.summary = "Show a job's record",
	.least = 1,
	.most = 1,
	.reports = true,
	.names_job = true,
	.run = show,
};
