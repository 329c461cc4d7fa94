/* list.c - listing and counting jobs. The catalog knows each job's tenant and final status, so only
 * a filter on labels or a search reads rows from the store that aren't then listed. */
#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "fs/store/tables/tenant_rows.h"
#include "fs/tree/quota.h"
#include "runner/job/context.h"
#include "runner/job/records/internal.h"
#include "runner/job/records/query.h"
#include "runner/job/statuses.h"

const char *const job_statuses[JOB_STATUSES] = { JOB_STATUS_NAMES };

unsigned job_status_number(const char *status)
{
	unsigned number = 0;
	while (number < JOB_STATUSES - 1 && strcmp(job_statuses[number], status) != 0)
		number++;
	return number;
}

struct job_matcher {
	struct jobs *jobs;
	const struct job_filter *filter;
	int64_t tenant;
	locale_t utf8; /* `utf8` and `search` are set only if the filter has a search. */
	wchar_t *search;
};

/* Returns the text in lower case, to free; NULL if it isn't UTF-8, or for no memory. */
static wchar_t *fold_case(const char *text, locale_t utf8)
{
	size_t capacity = strlen(text) + 1;
	AUTO_FREE wchar_t *wide = calloc(capacity, sizeof(wchar_t));
	locale_t before = uselocale(utf8);
	size_t count = wide ? mbstowcs(wide, text, capacity) : SIZE_MAX;
	uselocale(before);
	if (count == SIZE_MAX)
		return NULL;
	for (size_t i = 0; i < count; i++)
		wide[i] = (wchar_t)towlower_l((wint_t)wide[i], utf8);
	return TAKE(wide);
}

static void matcher_free(struct job_matcher *matcher)
{
	if (matcher->utf8)
		freelocale(matcher->utf8);
	free(matcher->search);
}

static int matcher_init(struct job_matcher *matcher, struct error *err)
{
	const struct job_filter *filter = matcher->filter;
	if (filter->search && *filter->search) {
		if (strlen(filter->search) > JOB_SEARCH_MAX)
			return error_msg(err, EINVAL, "a search may have %d bytes", JOB_SEARCH_MAX);
		matcher->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
		if (!matcher->utf8)
			return error_set(err, errno, "load the locale C.UTF-8");
		matcher->search = fold_case(filter->search, matcher->utf8);
		if (!matcher->search)
			return error_msg(err, EILSEQ, "the search is not valid UTF-8");
	}
	matcher->tenant = ANY_TENANT;
	return filter->tenant ? tenant_row_find(matcher->jobs->store, filter->tenant,
	                                        &matcher->tenant, err)
	                      : 0;
}

static bool passes_status(const struct job_matcher *matcher, const char *status)
{
	const json_t *wanted = matcher->filter->statuses;
	for (size_t i = 0; i < json_array_size(wanted); i++)
		if (strcmp(json_string_value(json_array_get(wanted, i)) ?: "", status) == 0)
			return true;
	return json_array_size(wanted) == 0;
}

/* Searches a text that has a line for the job's id, one for each label as K=V, and one for its
 * command as it would be typed. */
static bool passes_search(const struct job_matcher *matcher, const struct job_row *row,
                          json_t *labels)
{
	AUTO_JSON json_t *command = json_loads(row->command, 0, NULL);
	AUTO_BUFFER struct buffer text = { 0 };
	const char *key;
	const json_t *value;
	buffer_printf(&text, "%s\n", row->name);
	json_object_foreach (labels, key, value)
		buffer_printf(&text, "%s=%s\n", key, json_string_value(value) ?: "");
	for (size_t i = 0; i < json_array_size(command); i++)
		buffer_printf(&text, "%s ", json_string_value(json_array_get(command, i)) ?: "");
	AUTO_FREE wchar_t *folded = fold_case(buffer_text(&text), matcher->utf8);
	return folded && wcsstr(folded, matcher->search);
}

static bool passes_labels_and_search(const void *context, const struct job_row *row)
{
	const struct job_matcher *matcher = context;
	if (json_object_size(matcher->filter->labels) == 0 && !matcher->search)
		return true;
	AUTO_JSON json_t *labels = json_loads(row->labels, 0, NULL);
	const char *key;
	const json_t *wanted;
	json_object_foreach ((json_t *)matcher->filter->labels, key, wanted)
		if (!json_equal(json_object_get(labels, key), wanted))
			return false;
	return !matcher->search || passes_search(matcher, row, labels);
}

/* Leaves *out_record NULL for a job that doesn't pass, or is gone. */
static int describe_if_matching(const struct job_matcher *matcher, const struct catalog_entry *job,
                                json_t **out_record, struct error *err)
{
	if (job->finished_at && !passes_status(matcher, job_statuses[job->status]))
		return 0;
	AUTO_JSON json_t *record = NULL;
	int rc = jobs_describe_if(matcher->jobs, job, passes_labels_and_search, matcher, &record,
	                          err);
	if (record && passes_status(matcher, json_get_text(record, "status")))
		*out_record = TAKE(record);
	return rc;
}

int jobs_list(struct jobs *jobs, const struct job_filter *filter, record_emitter *emit,
              void *context, struct error *err)
{
	CLEANUP(matcher_free) struct job_matcher matcher = { jobs, filter };
	int rc = matcher_init(&matcher, err);
	for (struct catalog_entry job = { 0 };
	     rc == 0 && catalog_after(jobs->catalog, matcher.tenant, job.volume, &job);) {
		AUTO_JSON json_t *record = NULL;
		rc = describe_if_matching(&matcher, &job, &record, err);
		if (rc == 0 && record)
			rc = emit(context, record, err);
	}
	return rc;
}

/* The cursor is the volume of a page's last job, and is given only if another job passes. */
int jobs_list_page(struct jobs *jobs, const struct job_filter *filter, size_t limit,
                   uint64_t *cursor, record_emitter *emit, void *context, struct error *err)
{
	CLEANUP(matcher_free) struct job_matcher matcher = { jobs, filter };
	int64_t last = (int64_t)MIN(*cursor ?: UINT64_MAX, (uint64_t)INT64_MAX);
	int rc = matcher_init(&matcher, err);
	for (struct catalog_entry job = { .volume = last };
	     rc == 0 && catalog_before(jobs->catalog, matcher.tenant, job.volume, &job);) {
		AUTO_JSON json_t *record = NULL;
		rc = describe_if_matching(&matcher, &job, &record, err);
		if (!record)
			continue;
		if (limit-- == 0) {
			*cursor = (uint64_t)last;
			return 0;
		}
		last = job.volume;
		rc = emit(context, record, err);
	}
	if (rc == 0)
		*cursor = 0;
	return rc;
}

/* Fills in what the catalog learns only when a job has finished. */
static bool refresh_entry(struct jobs *jobs, struct catalog_entry *entry)
{
	AUTO_JOB struct job *job = job_get(jobs, entry);
	if (!job)
		return catalog_get(jobs->catalog, entry->volume, entry);
	job_update_entry(job, entry);
	return true;
}

int jobs_count(struct jobs *jobs, const char *tenant, struct job_counts *out_counts,
               struct error *err)
{
	int64_t id = NO_TENANT;
	int rc = tenant_row_find(jobs->store, tenant, &id, err);
	if (rc < 0)
		return rc;
	*out_counts = (struct job_counts){ 0 };
	for (struct catalog_entry job = { 0 };
	     catalog_after(jobs->catalog, id, job.volume, &job);) {
		if (job.finished_at || refresh_entry(jobs, &job)) {
			out_counts->by_status[job.status]++;
			out_counts->bytes += job.bytes;
		}
	}
	return 0;
}
