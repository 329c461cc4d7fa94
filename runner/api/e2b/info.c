/* info.c - describes a sandbox, and lists a tenant's sandboxes. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/job/lifecycle/lifetime.h"

enum {
	PAGE_DEFAULT = 100,
	PAGE_MAX = 1000,
};

struct e2b_list_query {
	json_t *metadata;
	bool states[2]; /* The states to list, indexed by is_paused. */
	const char *template;
	int64_t started_after;
	bool is_ascending;
	uint64_t limit, after; /* `after` is the number of the previous page's last job. */
};

static const char *const state_names[] = { "running", "paused" };

/* Completes a sandbox's static info with the fields that change. */
static int add_lifetime(json_t *info, const struct job_lifetime *lifetime, struct error *err)
{
	json_t *now = json_pack("{s:s, s:s}", "state", state_names[lifetime->is_paused], "endAt",
	                        time_format(lifetime->ends_at).text);
	return json_object_update_new(info, now) < 0 ? error_oom(err) : 0;
}

int e2b_show(struct http_call *call, struct error *err)
{
	struct job_lifetime lifetime;
	AUTO_JSON json_t *info = sandboxes_static_info(e2b_of(call)->sandboxes, &call->job);
	int rc = jobs_get_lifetime(call->jobs, &call->job, &lifetime, err)
	                 ?: add_lifetime(info, &lifetime, err);
	return rc ?: http_call_reply_json(call, 200, TAKE(info), err);
}

/* The SDKs percent-encode each key and value, and then form-encode the results. */
static void decode_twice(struct buffer *out, const char *text, size_t size)
{
	AUTO_BUFFER struct buffer form = { 0 }, once = { 0 };
	for (size_t i = 0; i < size; i++)
		buffer_append(&form, text[i] == '+' ? " " : text + i, 1);
	percent_decode(&once, buffer_text(&form), form.size);
	percent_decode(out, buffer_text(&once), once.size);
	out->failed |= form.failed || once.failed;
}

static int read_metadata(const char *text, json_t *metadata, struct error *err)
{
	for (size_t size; *text; text += size + (text[size] == '&')) {
		size = strcspn(text, "&");
		size_t key_size = strcspn(text, "=&");
		if (key_size == size)
			return error_msg(err, EINVAL, "metadata: must be KEY=VALUE&KEY=VALUE...");
		AUTO_BUFFER struct buffer key = { 0 }, value = { 0 };
		decode_twice(&key, text, key_size);
		decode_twice(&value, text + key_size + 1, size - key_size - 1);
		if (key.failed || value.failed)
			return error_oom(err);
		if (json_object_setn_new(metadata, buffer_text(&key), key.size,
		                         json_stringn(buffer_text(&value), value.size)) < 0)
			return error_msg(err, EINVAL, "metadata: isn't UTF-8");
	}
	return 0;
}

static int read_state_list(const char *text, bool states[2], struct error *err)
{
	for (size_t size; *text; text += size + (text[size] == ',')) {
		size = strcspn(text, ",");
		bool is_paused = *text == 'p';
		if (size != strlen(state_names[is_paused]) ||
		    strncmp(text, state_names[is_paused], size) != 0)
			return error_msg(err, EINVAL, "state: must be running, paused or both");
		states[is_paused] = true;
	}
	return 0;
}

static int read_states(const struct http_call *call, bool states[2], struct error *err)
{
	int rc = 0;
	const char *text;
	for (size_t nth = 0; rc == 0 && (text = http_call_query(call, "state", nth)); nth++)
		rc = read_state_list(text, states, err);
	if (!states[0] && !states[1])
		states[0] = states[1] = true;
	return rc;
}

static int read_time(const char *text, int64_t *out_time, struct error *err)
{
	struct tm parts = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
	int64_t fraction = 0;
	if (rest && *rest == '.')
		for (int64_t unit = SECOND / 10; *++rest >= '0' && *rest <= '9'; unit /= 10)
			fraction += (*rest - '0') * unit;
	rest = rest ? strptime(rest, "%z", &zone) : NULL;
	if (!rest || *rest)
		return error_msg(err, EINVAL,
		                 "startedAfter: must be a time such as 2031-01-05T09:30:00Z");
	int64_t seconds = timegm(&parts) - zone.tm_gmtoff;
	*out_time = MIN(MAX(seconds, 0), NEVER / SECOND - 1) * SECOND + fraction;
	return 0;
}

static int read_query(const struct http_call *call, struct e2b_list_query *query, struct error *err)
{
	const char *order = http_call_query(call, "order", 0) ?: "desc";
	const char *time = http_call_query(call, "startedAfter", 0);
	query->template = http_call_query(call, "template", 0);
	query->is_ascending = strcmp(order, "asc") == 0;
	if (!query->is_ascending && strcmp(order, "desc") != 0)
		return error_msg(err, EINVAL, "order: must be asc or desc");
	int rc = time ? read_time(time, &query->started_after, err) : 0;
	if (rc < 0)
		return rc;
	rc = http_call_query_count(call, "limit", 1, PAGE_MAX, &query->limit, err);
	if (rc < 0)
		return rc;
	rc = http_call_query_count(call, "nextToken", 1, INT64_MAX, &query->after, err);
	if (rc < 0)
		return rc;
	rc = read_metadata(http_call_query(call, "metadata", 0) ?: "", query->metadata, err);
	return rc ?: read_states(call, query->states, err);
}

static bool is_wanted(const struct e2b_list_query *query, const struct e2b_sandbox *sandbox)
{
	const json_t *metadata = json_object_get(sandbox->static_info, "metadata"), *value;
	const char *key;
	const char *template = json_get_text(sandbox->static_info, "templateID");
	json_object_foreach (query->metadata, key, value)
		if (!json_equal(json_object_get(metadata, key), value))
			return false;
	uint64_t number = (uint64_t)sandbox->job.volume;
	if (query->after && (query->is_ascending ? number <= query->after : number >= query->after))
		return false;
	return sandbox->job.created_at >= query->started_after &&
	       (!query->template || strcmp(query->template, template) == 0);
}

static int fill_page(struct http_call *call, const struct e2b_list_query *query,
                     const struct buffer *all, json_t *page, struct error *err)
{
	size_t count = BUFFER_COUNT(all, struct e2b_sandbox);
	int64_t last = 0;
	for (size_t i = 0; i < count; i++) {
		const struct e2b_sandbox *sandbox = &BUFFER_ITEMS(
			all, struct e2b_sandbox)[query->is_ascending ? i : count - 1 - i];
		struct job_lifetime lifetime;
		if (!is_wanted(query, sandbox) ||
		    jobs_get_lifetime(call->jobs, &sandbox->job, &lifetime, NULL) < 0 ||
		    !query->states[lifetime.is_paused])
			continue;
		if (json_array_size(page) == query->limit) {
			http_call_set_header(call, "X-Next-Token", "%jd", (intmax_t)last);
			break;
		}
		if (add_lifetime(sandbox->static_info, &lifetime, err) < 0 ||
		    json_array_append(page, sandbox->static_info) < 0)
			return error_oom(err);
		last = sandbox->job.volume;
	}
	return 0;
}

int e2b_list(struct http_call *call, struct error *err)
{
	AUTO_JSON json_t *metadata = json_object();
	AUTO_JSON json_t *page = json_array();
	struct e2b_list_query query = { metadata, .limit = PAGE_DEFAULT };
	int rc = metadata ? read_query(call, &query, err) : error_oom(err);
	if (rc < 0)
		return rc;
	CLEANUP(sandboxes_free_list) struct buffer all = { 0 };
	sandboxes_list(e2b_of(call)->sandboxes, call->key.tenant, &all);
	rc = all.failed ? error_oom(err) : fill_page(call, &query, &all, page, err);
	return rc ?: http_call_reply_json(call, 200, TAKE(page), err);
}
