/* live_record.c - the record of a job that is in memory. */
#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/internal.h"

int job_set_labels(struct job *job, const json_t *labels, struct error *err)
{
	HOLD(&job->lock);
	if (job->state.outcome.end_reason != END_NONE)
		return error_msg(err, ESRCH, "the job has ended");
	AUTO_JSON json_t *all = json_loads(job->record.labels, 0, NULL);
	int rc = json_object_update(all, (json_t *)labels) < 0 ? error_oom(err)
	                                                       : labels_check(all, err);
	char *text = rc < 0 ? NULL : json_dumps(all, JSON_COMPACT);
	if (!text)
		return rc ?: error_oom(err);
	free(job->record.labels);
	job->record.row.labels = job->record.labels = text;
	job_row_put(job->jobs->store, &job->record.row);
	return 0;
}

struct job_usage job_get_usage(struct job *job)
{
	ASSERT_HELD(&job->lock);
	if (job->sandbox.handle) {
		job->record.resource_usage.usage = sandbox_usage(job->sandbox.handle);
		job->record.resource_usage.oom_kills = sandbox_oom_kills(job->sandbox.handle);
	}
	return job->record.resource_usage;
}

json_t *job_describe(struct job *job)
{
	HOLD(&job->lock);
	while (job->state.phase == PHASE_COMMITTING)
		cond_wait(&job->changed, &job->lock);
	struct job_row row = job->record.row;
	struct job_usage resource_usage = job_get_usage(job);
	AUTO_FREE char *usage = row.finished_at
	                                ? NULL
	                                : record_usage(job->files.artifacts, job->files.root, &row,
	                                               &resource_usage);
	row.usage = usage ?: row.usage;
	return record_describe(&row);
}

void job_update_entry(struct job *job, struct catalog_entry *entry)
{
	HOLD(&job->lock);
	entry->status = job_status_number(job->record.row.status);
	entry->bytes = volume_usage(job->files.artifacts).bytes;
}

json_t *job_warnings(struct job *job)
{
	HOLD(&job->lock);
	return json_deep_copy(job->sandbox.warnings);
}

int job_report(struct job *job, struct job_report *out_report, struct error *err)
{
	json_t *record = job_describe(job);
	if (!record)
		return error_oom(err);
	if (json_is_null(json_object_get(record, "finished_at")))
		jobs_commit_if_possible(job->jobs);
	HOLD(&job->lock);
	*out_report = (struct job_report){ record, json_deep_copy(job->record.limit_hints) };
	return 0;
}
