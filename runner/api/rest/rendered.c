/* A Markdown artifact as the HTML that `jobfs report` makes, with links in the place of copies. */
#include "fs/artifact/record.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/job/files/download.h"
#include "runner/api/rest/internal.h"
#include "runner/api/rest/limiter.h"
#include "runner/report/lookup.h"
#include "runner/report/renderer.h"

/* The daemon holds it a few times over on its way out. */
#define HTML_MAX (32 * MIB)

/* Each may take a CPU and REPORT_MEMORY_MAX. */
static struct turns renderings = { "reports are being rendered", 4, 2,
	                           LIST_INITIALIZER(renderings.taken) };

static int await_program(void *call, int fd, struct error *err)
{
	int rc = call_await(call, &(struct pollfd){ fd, POLLIN }, 1, NEVER, err);
	return MIN(rc, 0);
}

static int parse(struct rendering *rendering, struct download *download, struct error *err)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	uint64_t size = download_facts(download)->size;
	int rc = rendering_check_size(size, err);
	if (rc < 0 || !buffer_reserve(&bytes, size + 1))
		return rc ?: error_oom(err);
	rc = download_read(download, 0, bytes.data, size, err);
	if (rc < 0)
		return rc;
	bytes.data[bytes.size = size] = '\0';
	return rendering_parse(rendering, &bytes, err);
}

static int offer(void *lookup, json_t *record, struct error *err)
{
	return lookup_offer(lookup, record, err);
}

static json_t *answer(const struct lookup *lookup, const json_t *reference, json_t *unresolved)
{
	const char *target = text_or_empty(reference, "target");
	const json_t *record = NULL;
	if (lookup_find(lookup, target, &record, NULL) < 0)
		return json_array_append_new(unresolved, json_string(target)) < 0
		               ? NULL
		               : answer_unresolved(target);
	bool is_image = flag_at(reference, "is_image");
	return answer_resolved(record, text_or_empty(record, "content_url"),
	                       is_image && can_be_figure(record));
}

static int resolve(struct call *call, const char *path, struct rendering *rendering,
                   json_t *unresolved, struct error *err)
{
	const json_t *references = rendering->references;
	CLEANUP(lookup_free) struct lookup lookup = { path };
	int rc = lookup_want_all(&lookup, references, err);
	if (rc == 0 && json_object_size(lookup.wanted) > 0)
		rc = jobs_list_artifacts(call->jobs, &call->job, offer, &lookup, err);
	AUTO_JSON json_t *answers = json_array();
	for (size_t i = 0; rc == 0 && i < json_array_size(references); i++)
		if (json_array_append_new(answers, answer(&lookup, json_array_get(references, i),
		                                          unresolved)) < 0)
			rc = error_oom(err);
	return rc ?: rendering_finish(rendering, answers, err);
}

static int render(struct call *call, struct download *download, struct error *err)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	const char *path = text_as_utf8(&shown, download_facts(download)->path);
	CLEANUP(rendering_free) struct rendering rendering = { HTML_MAX, await_program, call };
	AUTO_JSON json_t *unresolved = json_array();
	int rc = parse(&rendering, download, err)
	                 ?: resolve(call, path, &rendering, unresolved, err);
	if (rc < 0)
		return error_wrap(err, rc, "render '%.300s'", path);
	const char *title = buffer_text(&rendering.title);
	return call_reply_json(call, 200,
	                       json_pack("{s:s, s:s, s:O}", "title",
	                                 *title ? title : artifact_filename(path), "html",
	                                 buffer_text(&rendering.html), "unresolved", unresolved),
	                       err);
}

int route_rendered(struct call *call, struct error *err)
{
	AUTO_DOWNLOAD struct download *download = NULL;
	int rc = jobs_download_artifact(call->jobs, &call->job, call_parameter(call, "artifact_id"),
	                                &download, err);
	struct turn turn;
	rc = rc ?: turn_take(&renderings, &turn, call, err);
	if (rc < 0)
		return rc;
	rc = render(call, download, err);
	turn_give_back(&renderings, &turn);
	return rc;
}
