/* report.c - `jobfs report`: a job's Markdown with its figures, as files that stand alone.
 *
 * jobfs-markdown reads the text, and can reach nothing. This side decides what each reference
 * gets, and writes the files.
 */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/report/attachments.h"
#include "tools/jobfs/client/output.h"
#include "runner/report/renderer.h"

struct report {
	const char *store;
	json_t *record;
	struct buffer markdown_name, html_name, folder;
	struct rendering rendering;
	struct bundle bundle;
	struct enclosures enclosures;
	json_t *answers, *unresolved;
};

static void report_free(struct report *report)
{
	rendering_free(&report->rendering);
	bundle_close(&report->bundle);
	enclosures_free(&report->enclosures);
	buffer_free(&report->markdown_name);
	buffer_free(&report->html_name);
	buffer_free(&report->folder);
	json_decref(report->record);
	json_decref(report->answers);
	json_decref(report->unresolved);
}

static int find_report(struct report *report, const char *job, const char *path, struct error *err)
{
	AUTO_BUFFER struct buffer target = { 0 };
	buffer_printf(&target, ARTIFACT_SCHEME);
	text_as_utf8(&target, path);
	CLEANUP(lookup_free) struct lookup lookup = { "" };
	int rc = lookup_want(&lookup, buffer_text(&target), err)
	                 ?: lookup_load(&lookup, report->store, job, err);
	if (rc < 0)
		return rc;
	const json_t *record = NULL;
	rc = lookup_find(&lookup, buffer_text(&target), &record, err);
	if (rc < 0)
		return error_wrap(err, rc, "'%.300s' of job %s", path, job);
	report->record = json_deep_copy(record);
	return report->record ? 0 : error_oom(err);
}

static int choose_names(struct report *report, struct error *err)
{
	AUTO_BUFFER struct buffer name = { 0 };
	const char *stem = plain_name(&name, text_or_empty(report->record, "filename"));
	int size = (int)((strrchr(stem, '.') ?: stem + name.size) - stem);
	bool named = buffer_printf(&report->markdown_name, "%.*s.md", size, stem) &&
	             buffer_printf(&report->html_name, "%.*s.html", size, stem) &&
	             buffer_printf(&report->folder, "%.*s_files", size, stem);
	return named ? 0 : error_oom(err);
}

static int append_bytes(void *buffer, const void *bytes, size_t size, struct error *err)
{
	return buffer_append(buffer, bytes, size) ? 0 : error_oom(err);
}

static int blame_text(const struct report *report, int rc, struct error *err)
{
	return rc < 0 ? error_wrap(err, rc, "'%.300s'", text_or_empty(report->record, "path")) : 0;
}

static int parse(struct report *report, struct error *err)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	int rc = rendering_check_size(record_size(report->record), err);
	rc = rc ?: artifact_fetch(report->store, report->record, append_bytes, &bytes, err);
	rc = rc ?: rendering_parse(&report->rendering, &bytes, err);
	if (rc == 0 && report->rendering.was_mended)
		output_say("'%s' has bytes that aren't UTF-8, which are shown as U+FFFD",
		           text_or_empty(report->record, "path"));
	return blame_text(report, rc, err);
}

static int give_up(struct report *report, const json_t *reference, const char *reason,
                   json_t **out_answer, struct error *err)
{
	const char *target = text_or_empty(reference, "target");
	json_t *row = json_pack("{s:s, s:O, s:o}", "reference", target, "line",
	                        json_object_get(reference, "line"), "reason", text_to_json(reason));
	*out_answer = answer_unresolved(target);
	return json_array_append_new(report->unresolved, row) < 0 ? error_oom(err) : 0;
}

static int answer(struct report *report, const struct lookup *lookup, const json_t *reference,
                  struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	const json_t *record = NULL;
	int rc = lookup_find(lookup, text_or_empty(reference, "target"), &record, err);
	if (rc == 0)
		rc = enclosures_add(&report->enclosures, record, flag_at(reference, "is_image"),
		                    &result, err);
	if (!record || rc == -E2BIG)
		rc = give_up(report, reference, err->text, &result, err);
	return rc == 0 && json_array_append(report->answers, result) < 0 ? error_oom(err) : rc;
}

static int resolve(struct report *report, const json_t *references, struct error *err)
{
	CLEANUP(lookup_free) struct lookup lookup = { text_or_empty(report->record, "path") };
	const char *job = text_or_empty(report->record, "job_id");
	int rc = lookup_want_all(&lookup, references, err);
	rc = rc ?: lookup_load(&lookup, report->store, job, err);
	for (size_t i = 0; rc == 0 && i < json_array_size(references); i++)
		rc = answer(report, &lookup, json_array_get(references, i), err);
	return rc;
}

static int write_buffer(void *context, int fd, struct error *err)
{
	const struct buffer *text = context;
	int rc = io_write_all(fd, text->data, text->size);
	return rc < 0 ? error_set(err, -rc, "write") : 0;
}

static int render(struct report *report, struct error *err)
{
	struct rendering *rendering = &report->rendering;
	int rc = rendering_finish(rendering, report->answers, err);
	if (rc < 0)
		return blame_text(report, rc, err);
	const char *title = buffer_text(&rendering->title);
	struct page page = { *title ? title : text_or_empty(report->record, "filename"),
		             rendering->html.data, report->answers, report->bundle.dir };
	return bundle_add(&report->bundle, report->markdown_name.data, write_buffer,
	                  &rendering->markdown, err)
	               ?: bundle_add(&report->bundle, report->html_name.data, page_write, &page,
	                             err);
}

static const char *path_of(const struct report *report, const char *name, struct buffer *out)
{
	const char *dir = report->bundle.path;
	buffer_printf(out, "%s%s%s", dir, dir[strlen(dir) - 1] == '/' ? "" : "/", name);
	return buffer_text(out);
}

static json_t *path_as_json(const struct report *report, const char *name)
{
	AUTO_BUFFER struct buffer path = { 0 };
	return text_to_json(path_of(report, name, &path));
}

static int print_json(const struct report *report, struct error *err)
{
	json_t *files = json_object();
	const char *id;
	json_t *name;
	json_object_foreach (report->enclosures.files, id, name)
		json_object_set_new(files, id, path_as_json(report, json_string_value(name)));
	AUTO_JSON json_t *result = json_pack("{s:o, s:o, s:o, s:O}", "markdown",
	                                     path_as_json(report, report->markdown_name.data),
	                                     "html", path_as_json(report, report->html_name.data),
	                                     "files", files, "unresolved", report->unresolved);
	if (!result)
		return error_oom(err);
	output_json(result);
	return 0;
}

static void print_text(const struct report *report)
{
	for (size_t i = 0; i < json_array_size(report->unresolved); i++) {
		const json_t *row = json_array_get(report->unresolved, i);
		output_say("%s:%lld: unresolved '%.300s': %s",
		           text_or_empty(report->record, "path"), integer_at(row, "line"),
		           text_or_empty(row, "reference"), text_or_empty(row, "reason"));
	}
	AUTO_BUFFER struct buffer markdown = { 0 }, html = { 0 };
	output_path(path_of(report, report->markdown_name.data, &markdown));
	output_path(path_of(report, report->html_name.data, &html));
}

static int write_report(const struct invocation *call, struct error *err)
{
	AUTO_FREE char *out = wire_to_bytes(json_object_get(call->request, "out"));
	if (!out) {
		output_say(
			"name a directory for the report: use 'jobfs report JOB PATH --out DIR'");
		return EXIT_USAGE;
	}
	CLEANUP(report_free)
	struct report report = { call->store, .rendering = { REPORT_MEMORY_MAX },
		                 .bundle = NO_BUNDLE, .answers = json_array(),
		                 .unresolved = json_array() };
	int rc = find_report(&report, call->operands[0], call->operands[1], err);
	rc = rc ?: choose_names(&report, err);
	rc = rc ?: parse(&report, err);
	rc = rc ?: bundle_open(&report.bundle, out, err);
	report.enclosures = (struct enclosures){ call->store, &report.bundle, report.folder.data };
	rc = rc ?: resolve(&report, report.rendering.references, err);
	rc = rc ?: render(&report, err);
	if (rc < 0)
		return rc;
	report.bundle.keep = true;
	if (call->json)
		return print_json(&report, err);
	print_text(&report);
	return 0;
}

static const struct option_spec report_options[] = {
	{ "--out", "DIR", "write the Markdown, the HTML and their files here", option_bytes,
	  "out" },
	{ 0 },
};

const struct command command_report = {
	.name = "report",
	.operands = "JOB PATH",
	.summary = "Write a Markdown report and its figures as files that stand alone",
	.options = report_options,
	.least = 2,
	.most = 2,
	.reports = true,
	.names_job = true,
	.run = write_report,
};
