/* A job's record, as it is stored and as it is shown. */
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/internal.h"

enum {
	EXIT_TIMEOUT = 124,
	EXIT_JOBFS_FAILED = 125,
	EXIT_KILLED = 137
};

static const struct {
	const char *reason, *status;
	int exit_code;
	const char *error; /* NULL: the outcome's own */
} endings[] = {
	[END_TIMEOUT] = { "timeout", "failure", EXIT_TIMEOUT, NULL },
	[END_CANCELLED] = { "cancelled", "interrupted", EXIT_KILLED, "the job was cancelled" },
	[END_STOPPED] = { "stopped", "interrupted", EXIT_KILLED, "the daemon was stopped" },
	[END_REFUSED] = { "refused", "failure", EXIT_JOBFS_FAILED, NULL },
	[END_SANDBOX_LOST] = { "daemon_lost", "interrupted", EXIT_JOBFS_FAILED, NULL },
	[END_STORE_ERROR] = { "store_error", "failure", EXIT_JOBFS_FAILED, NULL },
	[END_DAEMON_LOST] = { "daemon_lost", "interrupted", -1,
	                      "the daemon died while the job ran" },
};

void record_set_outcome(struct job_row *row, const struct outcome *outcome)
{
	if (outcome->ending == END_EXITED) {
		row->end_reason = "exited";
		row->status = outcome->exit_code == 0 ? "success" : "failure";
		row->exit_code = outcome->exit_code;
		row->error = NULL;
	} else {
		row->end_reason = endings[outcome->ending].reason;
		row->status = endings[outcome->ending].status;
		row->exit_code = endings[outcome->ending].exit_code;
		row->error = endings[outcome->ending].error ?: outcome->error.text;
	}
}

static json_t *limits_reached(unsigned reached)
{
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
	return array;
}

char *record_usage(struct volume *artifacts, const struct job_row *row)
{
	struct volume_usage usage = volume_usage(artifacts);

	int64_t milliseconds = ((row->finished_at ?: clock_wall()) - row->created_at) / MILLISECOND;
	AUTO_JSON json_t *json = json_pack(
		"{s:I, s:I, s:I, s:I, s:f, s:o}", "files", (json_int_t)usage.files, "bytes",
		(json_int_t)usage.bytes, "artifacts", (json_int_t)usage.file_names, "incomplete",
		(json_int_t)usage.cut_names, "seconds", (double)MAX(milliseconds, 0) / 1000,
		"quotas_reached", limits_reached(usage.reached));
	return json ? json_dumps(json, JSON_COMPACT | RECORD_JSON) : NULL;
}

json_t *record_describe(const struct job_row *row)
{
	return json_pack(
		"{s:s, s:s, s:s?, s:s, s:s?, s:o, s:s?, s:s, s:o?, s:s, s:o?, s:o?, s:b, s:b}",
		"job_id", row->name, "status", row->status, "error", row->error, "created_at",
		time_format(row->created_at).text, "finished_at",
		row->finished_at ? time_format(row->finished_at).text : NULL, "exit_code",
		row->exit_code < 0 ? json_null() : json_integer(row->exit_code), "end_reason",
		row->end_reason, "tenant", row->tenant, "labels", json_loads(row->labels, 0, NULL),
		"policy_hash", row->policy_hash, "command", json_loads(row->command, 0, NULL),
		"usage", json_loads(row->usage, 0, NULL), "paused", false, "pushed", false);
}
