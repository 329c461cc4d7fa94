/* maintenance.c - the commands that maintain the store: rm, du, gc, verify, sync and confirm. */
#include <stdio.h>
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/display.h"

static void display_job(struct buffer *out, const json_t *value, const json_t *record)
{
	buffer_printf(out, "jobs/");
	display_plain(out, value, record);
}

static void display_space(struct buffer *out, const json_t *value, const json_t *record)
{
	buffer_printf(out, "spaces/");
	display_plain(out, value, record);
}

static void display_image(struct buffer *out, const json_t *id, const json_t *record)
{
	const json_t *name = json_object_get(record, "image");
	buffer_printf(out, json_is_string(name) ? "image " : "unnamed image ");
	display_plain(out, json_is_string(name) ? name : id, record);
	if (strcmp(json_get_text(record, "tenant") ?: "default", "default") == 0)
		return;
	buffer_printf(out, " of ");
	display_plain(out, json_object_get(record, "tenant"), record);
}

/* Shows a record's image, or the path of its job or space in the mount. */
static void display_owner(struct buffer *out, const json_t *value, const json_t *record)
{
	display_field_text(
		out, &(struct display_field){ .key = "image_id", .format = display_image }, record);
	display_field_text(out, &(struct display_field){ .key = "job_id", .format = display_job },
	                   record);
	display_field_text(out, &(struct display_field){ .key = "space", .format = display_space },
	                   record);
}

static const struct display_field usage_columns[] = {
	{ "SIZE", "logical_bytes", display_size, .align_right = true },
	{ "FILES", "files", display_plain, .align_right = true },
	{ "HISTORY", "history_bytes", display_size, .align_right = true },
	{ "JOB, SPACE OR IMAGE", "logical_bytes", display_owner },
	{ 0 },
};

static const struct display_field usage_totals[] = {
	{ "logical size of all files", "logical_bytes", display_size },
	{ "held only by checkpoints", "history_bytes", display_size },
	{ "saved by sharing content", "saved_by_sharing_bytes", display_size },
	{ "saved by compression", "saved_by_compression_bytes", display_size },
	{ "saved by holes in files", "hole_bytes", display_size },
	{ "stored on disk, with records", "stored_bytes", display_size },
	{ 0 },
};

static const struct display_field collection_fields[] = {
	{ "freed", "freed_bytes", display_size },
	{ "stored on disk", "stored_bytes", display_size },
	{ "freed in the bucket", "freed_bytes", display_size, "remote" },
	{ "still within its grace", "waiting_bytes", display_size, "remote" },
	{ 0 },
};

static int remove_jobs(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	json_t *request = json_pack("{s:s, s:o}", "op", "remove", "jobs",
	                            wire_from_vector((const char *const *)call->operands));
	int rc = request_make_interruptible(call->store, request, NULL, &result, err);
	return rc ?: json_get_integer(result, "failed") > 0;
}

static int add_usage_row(void *lists, const json_t *row, struct error *err)
{
	const char *list = json_object_get(row, "space") ? "spaces" : "jobs";
	if (json_object_get(row, "image_id"))
		list = "images";
	return request_append_row(json_object_get(lists, list), row, err);
}

/* Makes the request `op`, and prints its result merged with `lists`. The handlers fill `lists`, and
 * this function consumes it. */
static int report_as_json(const struct invocation *call, const char *op, json_t *lists,
                          const struct reply_handlers *handlers, json_t **result, struct error *err)
{
	AUTO_JSON json_t *owned = lists;
	int rc = request_make_interruptible(call->store, invocation_request(call, op, NULL),
	                                    handlers, result, err);
	if (rc < 0)
		return rc;
	if (json_object_update(*result, owned) < 0)
		return error_oom(err);
	output_json(*result);
	return 0;
}

static int show_usage(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *totals = NULL;
	if (call->json) {
		json_t *lists = json_pack("{s:[], s:[], s:[]}", "jobs", "spaces", "images");
		struct reply_handlers handlers = { .row = add_usage_row, .context = lists };
		return report_as_json(call, "measure", lists, &handlers, &totals, err);
	}
	CLEANUP(table_free) struct table table = { .columns = usage_columns };
	struct reply_handlers handlers = { .row = table_add, .context = &table };
	int rc = request_make(call->store, invocation_request(call, "measure", NULL), &handlers,
	                      &totals, err);
	if (rc < 0)
		return rc;
	rc = table_flush(&table, err);
	if (rc < 0)
		return rc;
	printf("\n");
	return display_print_fields(usage_totals, totals, err);
}

static int collect_garbage(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	if (call->json)
		return report_as_json(call, "collect", json_object(), NULL, &result, err);
	int rc = request_make_interruptible(call->store, invocation_request(call, "collect", NULL),
	                                    NULL, &result, err);
	if (rc < 0)
		return rc;
	return display_print_fields(collection_fields, result, err);
}

/* Prints a line of the form "jobs/ID/artifacts/PATH: what is wrong", or "image NAME: /PATH: ...".
 */
static int print_damage(void *context, const json_t *row, struct error *err)
{
	AUTO_BUFFER struct buffer line = { 0 };
	display_owner(&line, NULL, row);
	if (json_is_string(json_object_get(row, "path")))
		buffer_printf(&line, json_object_get(row, "image_id") ? ": /" : "/");
	display_field_text(&line, &(struct display_field){ .key = "path", .format = display_path },
	                   row);
	buffer_printf(&line, "%s: ", line.size > 0 ? "" : "jobs.db");
	display_field_text(&line,
	                   &(struct display_field){ .key = "error", .format = display_plain }, row);
	printf("%s\n", buffer_text(&line));
	return output_flush(err);
}

static int verify_as_text(const struct invocation *call, json_t **result, struct error *err)
{
	int rc = request_make_interruptible(call->store, invocation_request(call, "verify", NULL),
	                                    &(struct reply_handlers){ .row = print_damage }, result,
	                                    err);
	if (rc < 0)
		return rc;
	long long files = json_get_integer(*result, "files");
	uint64_t bytes = (uint64_t)json_get_integer(*result, "bytes");
	long long remote = json_get_integer(*result, "remote_files");
	if (remote > 0)
		output_message(
			"%lld of them %s only in the bucket, and left unread: --remote reads "
			"those too",
			remote, remote == 1 ? "is" : "are");
	printf("%s: checked %lld file%s, %s\n", json_get_flag(*result, "ok") ? "ok" : "damaged",
	       files, files == 1 ? "" : "s", size_format(bytes).text);
	return 0;
}

static int verify_as_json(const struct invocation *call, json_t **result, struct error *err)
{
	json_t *lists = json_pack("{s:[]}", "damage");
	struct reply_handlers handlers = { .row = request_append_row,
		                           .context = json_object_get(lists, "damage") };
	return report_as_json(call, "verify", lists, &handlers, result, err);
}

static int verify(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = call->json ? verify_as_json(call, &result, err)
	                    : verify_as_text(call, &result, err);
	return rc ?: !json_get_flag(result, "ok");
}

static int synchronize(const struct invocation *call, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	int rc = request_make_interruptible(call->store, invocation_request(call, "sync", NULL),
	                                    NULL, &result, err);
	if (rc < 0)
		return rc;
	long long refused = json_get_integer(result, "refused_jobs");
	if (refused > 0)
		output_message("%lld of the bucket's jobs can't be shown, such as %s", refused,
		               json_get_text_or_empty(result, "refusal"));
	if (call->json)
		output_json(result);
	return 0;
}

static int confirm_restore(const struct invocation *call, struct error *err)
{
	return request_make(call->store, invocation_request(call, "confirm_restore", NULL), NULL,
	                    NULL, err);
}

static int confirm_bucket(const struct invocation *call, struct error *err)
{
	return request_make(call->store, invocation_request(call, "confirm_bucket", NULL), NULL,
	                    NULL, err);
}

static const struct option_spec verify_options[] = {
	{ "--remote", NULL, "also fetch and check what only the bucket has", option_flag,
	  "remote" },
	{ 0 },
};

static const struct option_spec sync_options[] = {
	{ "--timeout", "DURATION", "wait this long at most, even for a bucket that is down",
	  option_duration, "timeout" },
	{ 0 },
};

const struct cli_command cmd_sync = {
	.name = "sync",
	.operands = "",
	.summary = "Wait until finished jobs are pushed, and the bucket's are listed",
	.options = sync_options,
	.supports_json = true,
	.run = synchronize,
};

const struct cli_command cmd_rm = {
	.name = "rm",
	.operands = "JOB...",
	.summary = "Remove finished jobs and their files",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = remove_jobs,
};

const struct cli_command cmd_du = {
	.name = "du",
	.operands = "",
	.summary = "Show the size of each job, space and image, and of the store",
	.supports_json = true,
	.run = show_usage,
};

const struct cli_command cmd_gc = {
	.name = "gc",
	.operands = "",
	.summary = "Give the disk back the space that no file uses",
	.supports_json = true,
	.run = collect_garbage,
};

const struct cli_command cmd_verify = {
	.name = "verify",
	.operands = "",
	.summary = "Check every stored file, and name those that are damaged",
	.options = verify_options,
	.supports_json = true,
	.run = verify,
};

static const struct cli_command command_confirm_restore = {
	.name = "confirm restore",
	.operands = "",
	.summary = "Let retention and the bucket remove a restored store's jobs",
	.run = confirm_restore,
};

static const struct cli_command command_confirm_bucket = {
	.name = "confirm bucket",
	.operands = "",
	.summary = "Move the store to the bucket that its settings now name",
	.run = confirm_bucket,
};

static const struct cli_command *const confirmations[] = {
	&command_confirm_restore,
	&command_confirm_bucket,
	NULL,
};

const struct cli_command cmd_confirm = {
	.name = "confirm",
	.operands = "COMMAND",
	.summary = "Confirm a restore, or a change of bucket",
	.subcommands = confirmations,
};
