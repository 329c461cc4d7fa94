/* report.c - `jobfs report`: writes a job's Markdown and its figures as files that stand alone.
 *
 * jobfs-markdown parses the text, and has access to nothing else. This process resolves each
 * reference, and writes the files.
 */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/report/renderer.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"
#include "tools/jobfs/report/attachments.h"

struct report_state {
	const char *store;
	json_t *job, *record;
	struct buffer markdown_name, html_name, folder;
	struct report_renderer renderer;
	struct output_dir output_dir;
	struct attachments attachments;
	json_t *answers, *unresolved;
};

static void report_free(struct report_state *report)
{
	report_renderer_free(&report->renderer);
	output_dir_close(&report->output_dir);
	attachments_free(&report->attachments);
	buffer_free(&report->markdown_name);
	buffer_free(&report->html_name);
	buffer_free(&report->folder);
	json_decref(report->job);
	json_decref(report->record);
	json_decref(report->answers);
	json_decref(report->unresolved);
}

static int find_report(struct report_state *report, const char *job, const char *path,
                       struct error *err)
{
	AUTO_BUFFER struct buffer target = { 0 };
	buffer_printf(&target, ARTIFACT_SCHEME);
	text_as_utf8(&target, path);
	int rc = request_make(report->store, json_pack("{s:s, s:s}", "op", "show", "job", job),
	                      NULL, &report->job, err);
	if (rc < 0)
		return rc;
	job = json_get_text_or_empty(report->job, "job_id"); /* "latest" may move on meanwhile */
	CLEANUP(report_lookup_free) struct report_lookup lookup = { "", report->job };
	rc = report_lookup_add_target(&lookup, buffer_text(&target), err);
	if (rc < 0)
		return rc;
	rc = attachments_load_lookup(&lookup, report->store, job, err);
	if (rc < 0)
		return rc;
	const json_t *record = NULL;
	rc = report_lookup_find(&lookup, buffer_text(&target), &record, err);
	if (rc < 0)
		return error_wrap(err, rc, "'%.300s' of job %s", path, job);
	report->record = json_deep_copy(record);
	return report->record ? 0 : error_oom(err);
}

static int choose_names(struct report_state *report, struct error *err)
{
	AUTO_BUFFER struct buffer name = { 0 };
	const char *stem =
		attachments_safe_name(&name, json_get_text_or_empty(report->record, "filename"));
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

static int wrap_error(const struct report_state *report, int rc, struct error *err)
{
	return rc < 0 ? error_wrap(err, rc, "'%.300s'",
	                           json_get_text_or_empty(report->record, "path"))
	              : 0;
}

static int parse_markdown(struct report_state *report, struct error *err)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	int rc = report_renderer_check_size(attachments_record_size(report->record), err);
	if (rc < 0)
		return rc;
	rc = attachments_fetch_artifact(report->store, report->record, append_bytes, &bytes, err);
	if (rc < 0)
		return rc;
	rc = report_renderer_parse(&report->renderer, &bytes, err);
	if (rc == 0 && report->renderer.had_invalid_utf8)
		output_message("'%s' has bytes that aren't UTF-8, which are shown as U+FFFD",
		               json_get_text_or_empty(report->record, "path"));
	return rc;
}

static int add_unresolved(struct report_state *report, const json_t *reference, const char *reason,
                          json_t **out_answer, struct error *err)
{
	const char *target = json_get_text_or_empty(reference, "target");
	json_t *row = json_pack("{s:s, s:O, s:o}", "reference", target, "line",
	                        json_object_get(reference, "line"), "reason", text_to_json(reason));
	*out_answer = report_reference_unresolved(target);
	return json_array_append_new(report->unresolved, row) < 0 ? error_oom(err) : 0;
}

static int resolve_reference(struct report_state *report, const struct report_lookup *lookup,
                             const json_t *reference, struct error *err)
{
	AUTO_JSON json_t *result = NULL;
	const json_t *record = NULL;
	int rc = report_lookup_find(lookup, json_get_text_or_empty(reference, "target"), &record,
	                            err);
	if (rc == 0)
		rc = attachments_add(&report->attachments, record,
		                     json_get_flag(reference, "is_image"), &result, err);
	if (!record || rc == -E2BIG)
		rc = add_unresolved(report, reference, err->text, &result, err);
	return rc == 0 && json_array_append(report->answers, result) < 0 ? error_oom(err) : rc;
}

static int resolve_references(struct report_state *report, const json_t *references,
                              struct error *err)
{
	CLEANUP(report_lookup_free)
	struct report_lookup lookup = { json_get_text_or_empty(report->record, "path"),
		                        report->job };
	const char *job = json_get_text_or_empty(report->record, "job_id");
	int rc = report_lookup_add_targets(&lookup, references, err);
	rc = rc ?: attachments_load_lookup(&lookup, report->store, job, err);
	for (size_t i = 0; rc == 0 && i < json_array_size(references); i++)
		rc = resolve_reference(report, &lookup, json_array_get(references, i), err);
	return rc;
}

static int write_buffer(void *context, int fd, struct error *err)
{
	const struct buffer *text = context;
	int rc = io_write_all(fd, text->data, text->size);
	return rc < 0 ? error_set(err, -rc, "write") : 0;
}

static int render(struct report_state *report, struct error *err)
{
	struct report_renderer *renderer = &report->renderer;
	int rc = report_renderer_finish(renderer, report->answers, err);
	if (rc < 0)
		return wrap_error(report, rc, err);
	const char *title = buffer_text(&renderer->title);
	struct report_page page = { *title ? title
		                           : json_get_text_or_empty(report->record, "filename"),
		                    renderer->html.data, report->answers, report->output_dir.dir };
	rc = output_dir_add(&report->output_dir, report->markdown_name.data, write_buffer,
	                    &renderer->markdown, err);
	if (rc < 0)
		return rc;
	return output_dir_add(&report->output_dir, report->html_name.data, report_page_write, &page,
	                      err);
}

static int write_files(struct report_state *report, const char *directory, struct error *err)
{
	int rc = choose_names(report, err);
	if (rc < 0)
		return rc;
	rc = parse_markdown(report, err);
	if (rc < 0)
		return wrap_error(report, rc, err);
	rc = output_dir_open(&report->output_dir, directory, err);
	if (rc < 0)
		return rc;
	report->attachments =
		(struct attachments){ report->store, &report->output_dir, report->folder.data };
	return resolve_references(report, report->renderer.references, err) ?: render(report, err);
}

static const char *path_of(const struct report_state *report, const char *name, struct buffer *out)
{
	const char *dir = report->output_dir.path;
	buffer_printf(out, "%s%s%s", dir, dir[strlen(dir) - 1] == '/' ? "" : "/", name);
	return buffer_text(out);
}

static json_t *path_as_json(const struct report_state *report, const char *name)
{
	AUTO_BUFFER struct buffer path = { 0 };
	return text_to_json(path_of(report, name, &path));
}

static int print_json(const struct report_state *report, struct error *err)
{
	json_t *files = json_object();
	const char *id;
	json_t *name;
	json_object_foreach (report->attachments.files, id, name)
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

static void print_text(const struct report_state *report)
{
	for (size_t i = 0; i < json_array_size(report->unresolved); i++) {
		const json_t *row = json_array_get(report->unresolved, i);
		output_message("%s:%lld: unresolved '%.300s': %s",
		               json_get_text_or_empty(report->record, "path"),
		               json_get_integer(row, "line"),
		               json_get_text_or_empty(row, "reference"),
		               json_get_text_or_empty(row, "reason"));
	}
	AUTO_BUFFER struct buffer markdown = { 0 }, html = { 0 };
	output_path(path_of(report, report->markdown_name.data, &markdown));
	output_path(path_of(report, report->html_name.data, &html));
}

static int write_report(const struct invocation *call, struct error *err)
{
	AUTO_FREE char *out = wire_to_bytes(json_object_get(call->request, "out"));
	if (!out) {
		output_message(
			"name a directory for the report: use 'jobfs report JOB PATH --out DIR'");
		return EXIT_USAGE;
	}
	CLEANUP(report_free)
	struct report_state report = { call->store, .renderer = { REPORT_MEMORY_MAX },
		                       .output_dir = OUTPUT_DIR_INIT, .answers = json_array(),
		                       .unresolved = json_array() };
	int rc = find_report(&report, call->operands[0], call->operands[1], err);
	if (rc < 0)
		return rc;
	rc = write_files(&report, out, err);
	if (rc < 0)
		return rc;
	report.output_dir.keep = true;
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

const struct cli_command cmd_report = {
	.name = "report",
	.operands = "JOB PATH",
	.summary = "Write a Markdown report and its figures as files that stand alone",
	.options = report_options,
	.min_operands = 2,
	.max_operands = 2,
	.supports_json = true,
	.takes_job_id = true,
	.run = write_report,
};
