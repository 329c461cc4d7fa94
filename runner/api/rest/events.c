/* events.c - lists a job's events, a page at a time. */
#include <inttypes.h>
#include <string.h>

#include "runner/api/rest/internal.h"

enum {
	EVENTS_DEFAULT = 1000,
	EVENTS_MAX = 10000,
	TYPES_MAX = 32,
};

struct event_page {
	const char *types[TYPES_MAX]; /* The types to list; none means all. */
	size_t type_count;
	uint64_t limit;
	uint64_t newest; /* The last event when the request came. Later ones are left out. */

	struct buffer text;
	uint64_t count, last_id;
	bool has_more;
};

static void event_page_free(struct event_page *page)
{
	buffer_free(&page->text);
}

static int read_types(const struct http_call *call, struct event_page *page, struct error *err)
{
	for (const char *type; (type = http_call_query(call, "type", page->type_count));) {
		if (page->type_count == TYPES_MAX)
			return error_msg(err, EINVAL, "type: more than the limit of %d", TYPES_MAX);
		page->types[page->type_count++] = type;
	}
	return 0;
}

static bool is_wanted(const struct event_page *page, const struct event_line *line)
{
	for (size_t i = 0; i < page->type_count; i++)
		if (strlen(page->types[i]) == line->type_size &&
		    memcmp(page->types[i], line->type, line->type_size) == 0)
			return true;
	return page->type_count == 0;
}

static void add_events(struct event_page *page, const struct buffer *lines)
{
	for (struct event_line line = { 0 };
	     event_line_next(lines, &line) && line.id <= page->newest;) {
		if (!is_wanted(page, &line))
			continue;
		page->has_more =
			page->count == page->limit || page->text.size >= REST_PAGE_BYTES_MAX;
		if (page->has_more)
			return;
		if (page->count++ > 0)
			buffer_append(&page->text, ",", 1);
		buffer_append(&page->text, line.text, line.size);
		page->last_id = line.id;
	}
}

static int fill_page(struct http_call *call, struct event_page *page, uint64_t after,
                     struct error *err)
{
	if (!call->job.finished_at)
		jobs_commit_if_possible(call->jobs);
	int rc = jobs_last_event(call->jobs, &call->job, &page->newest, err);
	for (bool more = rc == 0; more && after < page->newest && !page->has_more; more = rc > 0) {
		AUTO_BUFFER struct buffer lines = { 0 };
		rc = jobs_read_event_batch(call->jobs, &call->job, &after, &lines, err);
		add_events(page, &lines);
	}
	return rc < 0 ? rc : rest_check_job_exists(call, err);
}

int rest_list_events(struct http_call *call, struct error *err)
{
	CLEANUP(event_page_free) struct event_page page = { .limit = EVENTS_DEFAULT };
	uint64_t after = 0;
	buffer_printf(&page.text, "{\"events\":[");
	int rc = http_call_query_count(call, "after", 0, INT64_MAX, &after, err)
	                 ?: http_call_query_count(call, "limit", 1, EVENTS_MAX, &page.limit, err);
	if (rc == 0)
		rc = read_types(call, &page, err) ?: fill_page(call, &page, after, err);
	if (rc < 0)
		return rc;
	if (page.has_more)
		buffer_printf(&page.text, "],\"next_after\":%" PRIu64, page.last_id);
	else
		buffer_printf(&page.text, "],\"next_after\":null");
	buffer_printf(&page.text, ",\"last_event_id\":%" PRIu64 "}", page.newest);
	return rest_reply_json_text(call, &page.text, err);
}
