/* summary.c - prints the summary of an ended job or command. See attach.h. */
#include "tools/jobfs/attach.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/command.h"

static bool ended_by(const json_t *job, const char *reason)
{
	return strcmp(json_get_text_or_empty(job, "end_reason"), reason) == 0;
}

/* Prints a line such as "job demo: success (exit 0), 2 files, 1.5 KiB, 310ms". */
static void print_outcome(const json_t *job)
{
	AUTO_BUFFER struct buffer line = { 0 };
	buffer_printf(&line, "job %s: %s ", json_get_text_or_empty(job, "job_id"),
	              json_get_text_or_empty(job, "status"));
	if (ended_by(job, "exited"))
		buffer_printf(&line, "(exit %lld)", json_get_integer(job, "exit_code"));
	else
		buffer_printf(&line, "(%s)", json_get_text_or_empty(job, "end_reason"));

	const json_t *usage = json_object_get(job, "usage");
	long long files = json_get_integer(usage, "artifacts"),
		  incomplete = json_get_integer(usage, "incomplete");
	double seconds = json_number_value(json_object_get(usage, "seconds"));
	buffer_printf(&line, ", %lld file%s, %s, %s", files, files == 1 ? "" : "s",
	              size_format((uint64_t)json_get_integer(usage, "bytes")).text,
	              duration_format((int64_t)(seconds * SECOND)).text);
	if (incomplete > 0)
		buffer_printf(&line, ", %lld incomplete", incomplete);
	output_message("%s", buffer_text(&line));
}

static void print_notes(const json_t *object)
{
	const json_t *notes = json_object_get(object, "notes");
	for (size_t i = 0; i < json_array_size(notes); i++)
		output_message_bytes(json_array_get(notes, i));
}

static void print_path(const json_t *result)
{
	AUTO_FREE char *path = wire_to_bytes(json_object_get(result, "artifacts_path"));
	if (path)
		output_message("artifacts in %s", path);
}

int summary_exit_code(const json_t *record)
{
	const json_t *code = json_object_get(record, "exit_code");
	return json_is_integer(code) ? (int)json_integer_value(code) & 0xff : EXIT_JOBFS_FAILED;
}

void summary_print_job(const json_t *result, bool quiet)
{
	const json_t *job = json_object_get(result, "job");
	if (summary_exit_code(job) == EXIT_JOBFS_FAILED && *json_get_text_or_empty(job, "error"))
		output_message("%s", json_get_text_or_empty(job, "error"));
	if (quiet || ended_by(job, "refused")) /* a refused job ran nothing */
		return;
	print_outcome(job);
	print_notes(result);
	print_path(result);
}

void summary_print_command(const json_t *result, bool quiet)
{
	const json_t *command = json_object_get(result, "command");
	const json_t *job = json_object_get(result, "job"),
		     *error = json_object_get(command, "error");
	if (json_get_flag(command, "ended_job")) {
		summary_print_job(result, quiet);
		return;
	}
	if (error)
		output_message_bytes(error);
	if (quiet)
		return;
	print_notes(command);
	if (!job)
		return;
	const char *id = json_get_text_or_empty(job, "job_id");
	output_message("job %s: exit %d, and kept for `jobfs exec` until `jobfs finish %s`", id,
	               summary_exit_code(command), id);
	print_path(result);
}

bool summary_has_output(const json_t *result, bool quiet)
{
	const json_t *command = json_object_get(result, "command");
	bool has_notes = json_array_size(json_object_get(command, "notes")) > 0;
	return json_object_get(command, "error") ||
	       (!quiet && (has_notes || json_object_get(result, "job")));
}
