/* record.c - a job's record, as it is stored and as it is shown. */
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/records/internal.h"

enum {
	NO_EXIT_CODE = -1,
	COMMANDS_EXIT_CODE = -2,
};

static const struct {
	const char *reason;
	const char *status; /* NULL: by the exit code */
	int exit_code;
	const char *error; /* NULL: the outcome's own, if it has one */
} end_reasons[] = {
	[END_EXITED] = { "exited", NULL, COMMANDS_EXIT_CODE },
	[END_FINISHED] = { "finished", "success", 0 },
	[END_TIMEOUT] = { "timeout", "failure", EXIT_TIMEOUT },
	[END_IDLE] = { "idle_timeout", "failure", EXIT_TIMEOUT },
	[END_OUT_OF_MEMORY] = { "out_of_memory", "failure", COMMANDS_EXIT_CODE,
	                        "the memory limit was reached" },
	[END_CANCELLED] = { "cancelled", "interrupted", EXIT_KILLED, "the job was cancelled" },
	[END_STOPPED] = { "stopped", "interrupted", EXIT_KILLED, "the daemon was stopped" },
	[END_REFUSED] = { "refused", "failure", EXIT_JOBFS_FAILED },
	[END_SANDBOX_LOST] = { "daemon_lost", "interrupted", EXIT_JOBFS_FAILED },
	[END_STORE_ERROR] = { "store_error", "failure", EXIT_JOBFS_FAILED },
	[END_DAEMON_LOST] = { "daemon_lost", "interrupted", NO_EXIT_CODE,
	                      "the daemon died while the job ran" },
};

int outcome_exit_code(const struct job_outcome *outcome)
{
	int code = end_reasons[outcome->end_reason].exit_code;
	return code == COMMANDS_EXIT_CODE ? outcome->exit_code : code;
}

const char *outcome_reason(const struct job_outcome *outcome)
{
	return end_reasons[outcome->end_reason].reason;
}

/* Returns NULL if the outcome has no error. */
static const char *outcome_error(const struct job_outcome *outcome)
{
	const char *fixed = end_reasons[outcome->end_reason].error;
	if (fixed)
		return fixed;
	return outcome->error.code ? outcome->error.text : NULL;
}

void record_set_outcome(struct job_row *row, const struct job_outcome *outcome)
{
	row->end_reason = outcome_reason(outcome);
	row->exit_code = outcome_exit_code(outcome);
	row->status = end_reasons[outcome->end_reason].status
	                      ?: (row->exit_code == 0 ? "success" : "failure");
	row->error = outcome_error(outcome);
	row->is_paused = false;
}

bool record_is_valid_end(const char *status, const char *reason)
{
	for (size_t i = END_NONE + 1; i < ARRAY_SIZE(end_reasons); i++)
		if (strcmp(end_reasons[i].reason, reason) == 0 &&
		    (strcmp(status, end_reasons[i].status ?: "success") == 0 ||
		     strcmp(status, end_reasons[i].status ?: "failure") == 0))
			return true;
	return false;
}

struct catalog_entry record_entry(const struct job_row *row)
{
	struct catalog_entry entry = {
		.volume = row->volume,
		.logs = row->logs,
		.root = row->root,
		.created_at = row->created_at,
		.finished_at = row->finished_at,
		.tenant = row->tenant_id,
		.is_foreign = row->is_foreign,
		.retention = row->retention,
		.status = job_status_number(row->status),
		.bytes = row->bytes,
	};
	(void)snprintf(entry.name, sizeof(entry.name), "%s", row->name);
	(void)snprintf(entry.token, sizeof(entry.token), "%s", row->token);
	return entry;
}

static json_t *limits_reached(unsigned reached, unsigned by_root)
{
	reached |= by_root & LIMIT_STORE;
	static const struct {
		unsigned limits;
		const char *name;
	} names[] = {
		{ LIMIT_BYTES, "max_bytes" },
		{ LIMIT_FILE_BYTES, "max_file_bytes" },
		{ LIMIT_FILES | LIMIT_NAMES, "max_files" },
		{ LIMIT_STORE, "store_bytes" },
	};
	json_t *array = json_array();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (reached & names[i].limits)
			json_array_append_new(array, json_string(names[i].name));
	if (by_root & ~(unsigned)(LIMIT_STORE | LIMIT_STORE_ERROR))
		json_array_append_new(array, json_string("root_bytes"));
	return array;
}

static double in_seconds(int64_t duration)
{
	int64_t milliseconds = MAX(duration, 0) / MILLISECOND;
	return (double)milliseconds / 1000;
}

static json_t *describe_resource_usage(const struct job_usage *resource_usage,
                                       uint64_t bytes_written)
{
	if (!resource_usage)
		return json_pack("{s:n, s:n, s:n, s:n, s:n}", "commands", "cpu_seconds",
		                 "peak_memory_bytes", "bytes_written", "oom_kills");
	return json_pack(
		"{s:I, s:f, s:I, s:I, s:I}", "commands", (json_int_t)resource_usage->commands,
		"cpu_seconds", in_seconds(resource_usage->usage.cpu_time), "peak_memory_bytes",
		(json_int_t)resource_usage->usage.peak_memory, "bytes_written",
		(json_int_t)bytes_written, "oom_kills", (json_int_t)resource_usage->oom_kills);
}

char *record_usage(struct volume *artifacts, struct volume *root, const struct job_row *row,
                   const struct job_usage *resource_usage)
{
	struct volume_usage usage = volume_usage(artifacts);
	struct volume_usage of_root = root ? volume_usage(root) : (struct volume_usage){ 0 };
	AUTO_JSON json_t *json = json_pack(
		"{s:I, s:I, s:I, s:I, s:f, s:o, s:o*}", "files", (json_int_t)usage.files, "bytes",
		(json_int_t)usage.bytes, "artifacts", (json_int_t)usage.file_names, "incomplete",
		(json_int_t)usage.incomplete_names, "seconds",
		in_seconds((row->finished_at ?: clock_wall()) - row->created_at), "quotas_reached",
		limits_reached(usage.limits_reached, of_root.limits_reached), "root_bytes",
		root ? json_integer((json_int_t)of_root.bytes) : NULL);
	if (json_object_update_new(
		    json, describe_resource_usage(resource_usage, usage.bytes_written)) < 0)
		return NULL;
	return json_dumps(json, JSON_COMPACT | RECORD_JSON);
}

json_t *record_describe(const struct job_row *row)
{
	return json_pack(
		"{s:s, s:s, s:s?, s:s, s:s?, s:o, s:s?, s:s, s:o?, s:s, s:o?, s:o?, s:b, "
		"s:b, s:o?, s:s?, s:s?, s:o?}",
		"job_id", row->name, "status", row->status, "error", row->error, "created_at",
		time_format(row->created_at).text, "finished_at",
		row->finished_at ? time_format(row->finished_at).text : NULL, "exit_code",
		row->exit_code < 0 ? json_null() : json_integer(row->exit_code), "end_reason",
		row->end_reason, "tenant", row->tenant, "labels", json_loads(row->labels, 0, NULL),
		"policy_hash", row->policy_hash, "command", json_loads(row->command, 0, NULL),
		"usage", json_loads(row->usage, 0, NULL), "paused", row->is_paused, "pushed",
		row->is_pushed, "policy", row->policy ? json_loads(row->policy, 0, NULL) : NULL,
		"image", row->image_name, "template", row->template_name, "artifacts_dir",
		row->artifacts_dir ? text_to_json(row->artifacts_dir) : NULL);
}

json_t *record_argv(const char *const *argv)
{
	AUTO_JSON json_t *words = json_array();
	for (; argv && *argv; argv++) {
		AUTO_BUFFER struct buffer text = { 0 };
		if (json_array_append_new(words, json_string(text_as_utf8(&text, *argv))) < 0)
			return NULL;
	}
	return json_incref(words);
}

void record_put(struct event_log *event_log, const struct job_row *row)
{
	json_t *data = json_pack("{s:s, s:s?, s:s*}", "status", row->status, "error", row->error,
	                         "end_reason", row->end_reason);
	event_log_add_with_row(event_log, "job.status", data, row);
}
