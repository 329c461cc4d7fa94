/* rendered.c - a Markdown artifact as the HTML that `jobfs report` makes, but with links instead of
 * copies of files. */
#include "fs/artifact/record.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/api/rest/internal.h"
#include "runner/api/rest/limiter.h"
#include "runner/job/files/download.h"
#include "runner/report/lookup.h"
#include "runner/report/renderer.h"

/* The daemon holds a few copies of the HTML while it replies. */
#define HTML_MAX (32 * MIB)

/* Each rendering may take a CPU and REPORT_MEMORY_MAX. */
static struct limiter renderings = { "reports are being rendered", 4, 2,
	                             LIST_INITIALIZER(renderings.holders) };

static int wait_for_renderer(void *call, int fd, struct error *err)
{
	int rc = http_call_poll(call, &(struct pollfd){ fd, POLLIN }, 1, NEVER, err);
	return MIN(rc, 0);
}

static int parse(struct report_renderer *renderer, struct download *download, struct error *err)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	uint64_t size = download_info(download)->size;
	int rc = report_renderer_check_size(size, err);
	if (rc < 0 || !buffer_reserve(&bytes, size + 1))
		return rc ?: error_oom(err);
	rc = download_read(download, 0, bytes.data, size, err);
	if (rc < 0)
		return rc;
	bytes.data[bytes.size = size] = '\0';
	return report_renderer_parse(renderer, &bytes, err);
}

static int add_record(void *lookup, json_t *record, struct error *err)
{
	return report_lookup_add_record(lookup, record, err);
}

static json_t *resolve_reference(const struct report_lookup *lookup, const json_t *reference,
                                 json_t *unresolved)
{
	const char *target = json_get_text_or_empty(reference, "target");
	const json_t *record = NULL;
	if (report_lookup_find(lookup, target, &record, NULL) < 0)
		return json_array_append_new(unresolved, json_string(target)) < 0
		               ? NULL
		               : report_reference_unresolved(target);
	bool is_image = json_get_flag(reference, "is_image");
	return report_reference_resolved(record, json_get_text_or_empty(record, "content_url"),
	                                 is_image && report_can_be_figure(record));
}

static int resolve(struct http_call *call, const char *path, struct report_renderer *renderer,
                   json_t *unresolved, struct error *err)
{
	const json_t *references = renderer->references;
	AUTO_JSON json_t *job = NULL;
	int rc = jobs_describe(call->jobs, &call->job, &job, err);
	if (rc < 0)
		return rc;
	CLEANUP(report_lookup_free) struct report_lookup lookup = { path, job };
	rc = report_lookup_add_targets(&lookup, references, err);
	if (rc == 0 && json_object_size(lookup.wanted) > 0)
		rc = jobs_list_artifacts(call->jobs, &call->job, add_record, &lookup, err);
	AUTO_JSON json_t *answers = json_array();
	for (size_t i = 0; rc == 0 && i < json_array_size(references); i++)
		if (json_array_append_new(answers,
		                          resolve_reference(&lookup, json_array_get(references, i),
		                                            unresolved)) < 0)
			rc = error_oom(err);
	return rc ?: report_renderer_finish(renderer, answers, err);
}

static int render(struct http_call *call, struct download *download, struct error *err)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	const char *path = text_as_utf8(&shown, download_info(download)->path);
	CLEANUP(report_renderer_free)
	struct report_renderer renderer = { HTML_MAX, wait_for_renderer, call };
	AUTO_JSON json_t *unresolved = json_array();
	int rc = parse(&renderer, download, err) ?: resolve(call, path, &renderer, unresolved, err);
	if (rc < 0)
		return error_wrap(err, rc, "render '%.300s'", path);
	const char *title = buffer_text(&renderer.title);
	return http_call_reply_json(
		call, 200,
		json_pack("{s:s, s:s, s:O}", "title", *title ? title : artifact_filename(path),
	                  "html", buffer_text(&renderer.html), "unresolved", unresolved),
		err);
}

int rest_rendered(struct http_call *call, struct error *err)
{
	AUTO_DOWNLOAD struct download *download = NULL;
	int rc = jobs_download_artifact(call->jobs, &call->job,
	                                http_call_parameter(call, "artifact_id"), &download, err);
	struct limiter_slot slot;
	rc = rc ?: limiter_acquire(&renderings, &slot, call, err);
	if (rc < 0)
		return rc;
	rc = render(call, download, err);
	limiter_release(&renderings, &slot);
	return rc;
}
