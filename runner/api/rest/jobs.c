/* jobs.c - the routes for jobs' records, and for what their commands changed. */
#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/api/rest/internal.h"
#include "runner/job/files/changes.h"

enum {
	JOBS_DEFAULT = 100,
	JOBS_MAX = 1000,
	/* How many records are added between checks of a page's size, since a record may be
	 * large. */
	JOBS_AT_ONCE = 10,
	CHANGES_DEFAULT = 1000,
	CHANGES_MAX = 10000,
};

int rest_check_job_exists(const struct http_call *call, struct error *err)
{
	struct catalog_entry now;
	if (jobs_find_for_tenant(call->jobs, call->key.tenant, call->job.name, &now, NULL) < 0 ||
	    now.volume != call->job.volume)
		return error_msg(err, ENOENT, "the job '%s' was deleted", call->job.name);
	return 0;
}

int rest_reply_json_text(struct http_call *call, const struct buffer *text, struct error *err)
{
	return text->failed ? error_oom(err)
	                    : http_call_reply_bytes(call, 200, "application/json", text->data,
	                                            text->size, err);
}

static int read_statuses(const struct http_call *call, json_t *statuses, struct error *err)
{
	const char *status;
	for (size_t nth = 0; (status = http_call_query(call, "status", nth)); nth++) {
		size_t i = 0;
		while (i < JOB_STATUSES && strcasecmp(job_statuses[i], status) != 0)
			i++;
		if (i == JOB_STATUSES)
			return error_msg(err, EINVAL,
			                 "status: '%.60s' is none of submitted, running, success, "
			                 "failure and interrupted",
			                 status);
		if (json_array_append_new(statuses, json_string(job_statuses[i])) < 0)
			return error_oom(err);
	}
	return 0;
}

static int read_labels(const struct http_call *call, json_t *labels, struct error *err)
{
	const char *pair;
	for (size_t nth = 0; (pair = http_call_query(call, "label", nth)); nth++) {
		size_t size = strcspn(pair, "=");
		if (size == 0 || !pair[size])
			return error_msg(err, EINVAL,
			                 "label: '%.100s' is not of the form NAME=VALUE", pair);
		if (json_object_getn(labels, pair, size))
			return error_msg(err, EINVAL, "label: '%.*s' is given twice",
			                 (int)MIN(size, 100), pair);
		if (json_object_setn_new(labels, pair, size, json_string(pair + size + 1)) < 0)
			return error_msg(err, EINVAL, "label: '%.100s' is not valid UTF-8", pair);
	}
	return 0;
}

struct job_page {
	struct buffer text;
	size_t count;
};

static void job_page_free(struct job_page *page)
{
	buffer_free(&page->text);
}

static int add_job(void *context, json_t *record, struct error *err)
{
	struct job_page *page = context;
	if (page->count++ > 0)
		buffer_append(&page->text, ",", 1);
	bool is_added =
		buffer_append_json(&page->text, record, JSON_COMPACT | JSON_REAL_PRECISION(15));
	return is_added ? 0 : error_oom(err);
}

static int reply_job_page(struct http_call *call, const struct job_filter *filter, uint64_t limit,
                          uint64_t cursor, struct error *err)
{
	CLEANUP(job_page_free) struct job_page page = { 0 };
	buffer_printf(&page.text, "{\"jobs\":[");
	do {
		int rc = jobs_list_page(call->jobs, filter, MIN(limit - page.count, JOBS_AT_ONCE),
		                        &cursor, add_job, &page, err);
		if (rc == -EINVAL || rc == -EILSEQ)
			return error_wrap(err, rc, "q");
		if (rc < 0)
			return rc;
	} while (cursor && page.count < limit && page.text.size < REST_PAGE_BYTES_MAX);
	if (cursor)
		buffer_printf(&page.text, "],\"next_cursor\":\"%" PRIu64 "\"}", cursor);
	else
		buffer_printf(&page.text, "],\"next_cursor\":null}");
	return rest_reply_json_text(call, &page.text, err);
}

int rest_list_jobs(struct http_call *call, struct error *err)
{
	AUTO_JSON json_t *labels = json_object(), *statuses = json_array();
	const char *cursor_text = http_call_query(call, "cursor", 0);
	uint64_t limit = JOBS_DEFAULT, cursor = 0;
	if (cursor_text && *cursor_text && count_parse(cursor_text, &cursor, NULL) < 0)
		return error_msg(err, EINVAL, "cursor: '%.60s' is no next_cursor of this list",
		                 cursor_text);
	if (!labels || !statuses)
		return error_oom(err);
	int rc = http_call_query_count(call, "limit", 1, JOBS_MAX, &limit, err);
	if (rc == 0)
		rc = read_statuses(call, statuses, err) ?: read_labels(call, labels, err);
	struct job_filter filter = { .labels = labels,
		                     .statuses = statuses,
		                     .tenant = call->key.tenant,
		                     .search = http_call_query(call, "q", 0) };
	return rc ?: reply_job_page(call, &filter, limit, cursor, err);
}

int rest_show_job(struct http_call *call, struct error *err)
{
	json_t *record = NULL;
	int rc = jobs_describe(call->jobs, &call->job, &record, err);
	return rc ?: http_call_reply_json(call, 200, record, err);
}

int rest_show_policy(struct http_call *call, struct error *err)
{
	AUTO_JSON json_t *record = NULL;
	int rc = jobs_describe(call->jobs, &call->job, &record, err);
	if (rc < 0)
		return rc;
	json_t *answer =
		json_pack("{s:O, s:O}", "policy_hash", json_object_get(record, "policy_hash"),
	                  "policy", json_object_get(record, "policy"));
	return http_call_reply_json(call, 200, answer, err);
}

static const char *change_kind(const struct file_change *change)
{
	if (!change->before)
		return "added";
	return change->after ? "changed" : "removed";
}

static json_t *describe_changes(const struct changes *changes, size_t limit)
{
	AUTO_JSON json_t *lists = json_pack("{s:[], s:[], s:[], s:b}", "added", "changed",
	                                    "removed", "truncated", changes->count > limit);
	for (size_t i = 0; i < MIN(changes->count, limit); i++) {
		const struct file_change *change = &changes->items[i];
		AUTO_BUFFER struct buffer path = { 0 };
		text_as_utf8(&path, (change->after ?: change->before)->path);
		const char *verb = change_kind(change);
		if (path.failed ||
		    json_array_append_new(json_object_get(lists, verb), json_string(path.data)) < 0)
			return NULL;
	}
	return json_incref(lists);
}

int rest_list_changes(struct http_call *call, struct error *err)
{
	const char *given = http_call_parameter(call, "number");
	uint64_t number = 0, limit = CHANGES_DEFAULT;
	if (count_parse(given, &number, NULL) < 0 || number == 0 || number > UINT32_MAX)
		return error_msg(err, EINVAL, "number: '%.60s' is no command's: they count from 1",
		                 given);
	char name[ID_MAX + sizeof("@4294967295")];
	(void)snprintf(name, sizeof(name), "%s@%" PRIu32, call->job.name, (uint32_t)number);

	struct changes *changes = NULL;
	int rc = http_call_query_count(call, "limit", 1, CHANGES_MAX, &limit, err)
	                 ?: jobs_compare(call->jobs, name, NULL, false, &changes, err);
	rc = rest_check_job_exists(call, err) ?: rc;
	if (rc == 0)
		rc = http_call_reply_json(call, 200, describe_changes(changes, limit), err);
	changes_free(changes);
	return rc;
}
