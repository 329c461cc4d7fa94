#include "tools/jobfs/summary.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/output.h"

static const char *string_at(const json_t *record, const char *key)
{
	return json_string_value(json_object_get(record, key)) ?: "";
}

static long long integer_at(const json_t *record, const char *key)
{
	return json_integer_value(json_object_get(record, key));
}

static bool ended_by(const json_t *job, const char *reason)
{
	return strcmp(string_at(job, "end_reason"), reason) == 0;
}

/* job demo: success (exit 0), 2 files, 1.5 KiB, 310ms */
static void print_outcome(const json_t *job)
{
	AUTO_BUFFER struct buffer line = { 0 };
	buffer_printf(&line, "job %s: %s ", string_at(job, "job_id"), string_at(job, "status"));
	if (ended_by(job, "exited"))
		buffer_printf(&line, "(exit %lld)", integer_at(job, "exit_code"));
	else
		buffer_printf(&line, "(%s)", string_at(job, "end_reason"));

	const json_t *usage = json_object_get(job, "usage");
	long long files = integer_at(usage, "artifacts"),
		  incomplete = integer_at(usage, "incomplete");
	double seconds = json_number_value(json_object_get(usage, "seconds"));
	buffer_printf(&line, ", %lld file%s, %s, %s", files, files == 1 ? "" : "s",
	              size_format((uint64_t)integer_at(usage, "bytes")).text,
	              duration_format((int64_t)(seconds * SECOND)).text);
	if (incomplete > 0)
		buffer_printf(&line, ", %lld incomplete", incomplete);
	output_say("%s", buffer_text(&line));
}

void summary_print(const json_t *result, bool quiet)
{
	const json_t *job = json_object_get(result, "job");
	bool jobfs_failed =
		integer_at(job, "exit_code") == EXIT_JOBFS_FAILED && !ended_by(job, "exited");
	if (jobfs_failed)
		output_say("%s",
		           *string_at(job, "error") ? string_at(job, "error") : "the job failed");
	if (quiet || ended_by(job, "refused")) /* then nothing ran, and there is no more to tell */
		return;

	print_outcome(job);
	const json_t *notes = json_object_get(result, "notes");
	for (size_t i = 0; i < json_array_size(notes); i++)
		output_say_bytes(json_array_get(notes, i));
	AUTO_FREE char *path = wire_to_bytes(json_object_get(result, "artifacts_path"));
	if (path)
		output_say("artifacts in %s", path);
}
