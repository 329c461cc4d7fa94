/* artifacts.c - the routes for a job's artifact records. A page's cursor is a path in hex, so it
 * stays valid after that file is deleted. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/api/rest/internal.h"
#include "runner/job/records/query.h"

enum {
	PAGE_DEFAULT = 1000,
	PAGE_MAX = 10000,
};

static void page_free(struct artifact_page *page)
{
	buffer_free(&page->cursor);
}

static int read_page(struct http_call *call, struct artifact_page *page, struct error *err)
{
	uint64_t limit = PAGE_DEFAULT;
	int rc = http_call_query_count(call, "limit", 1, PAGE_MAX, &limit, err);
	if (rc < 0)
		return rc;
	*page = (struct artifact_page){ limit, http_call_query(call, "q", 0) };
	const char *path = text_unhex(&page->cursor, http_call_query(call, "cursor", 0) ?: "");
	if (page->cursor.failed)
		return error_oom(err);
	if (!path || strlen(path) != page->cursor.size)
		return error_msg(err, EINVAL, "cursor: it is not the next_cursor of a page");
	return 0;
}

/* Serializes each record at once, since text takes a fifth of the memory. */
static int append_record(void *context, json_t *record, struct error *err)
{
	struct buffer *body = context;
	if (!body->failed && body->data[body->size - 1] != '[')
		buffer_append(body, ",", 1);
	return buffer_append_json(body, record, JSON_COMPACT) ? 0 : error_oom(err);
}

int rest_list_artifacts(struct http_call *call, struct error *err)
{
	CLEANUP(page_free) struct artifact_page page = { 0 };
	AUTO_BUFFER struct buffer body = { 0 }, next = { 0 };
	int rc = read_page(call, &page, err);
	if (rc < 0)
		return rc;
	buffer_printf(&body, "{\"job_id\":\"%s\",\"artifacts\":[", call->job.name);
	rc = jobs_page_artifacts(call->jobs, &call->job, &page, append_record, &body, err);
	if (rc < 0)
		return rc == -EINVAL ? error_wrap(err, rc, "q") : rc;
	text_hex(&next, page.cursor.data, page.cursor.size);
	if (next.size > 0)
		buffer_printf(&body, "],\"next_cursor\":\"%s\"}\n", next.data);
	else
		buffer_printf(&body, "],\"next_cursor\":null}\n");
	if (body.failed || next.failed)
		return error_oom(err);
	return http_call_reply_bytes(call, 200, "application/json", body.data, body.size, err);
}

int rest_show_artifact(struct http_call *call, struct error *err)
{
	json_t *record = NULL;
	int rc = jobs_describe_artifact(call->jobs, &call->job,
	                                http_call_parameter(call, "artifact_id"), &record, err);
	return rc ?: http_call_reply_json(call, 200, record, err);
}
