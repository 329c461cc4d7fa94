/* query.c - finding a job by name, and reading its record, files, logs and events. */
#include "runner/job/records/query.h"

#include <string.h>

#include "fs/artifact/host_path.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/store/tables/event_rows.h"
#include "fs/store/tables/tenant_rows.h"
#include "fs/tree/change_queue.h"
#include "fs/tree/handle.h"
#include "fs/tree/links.h"
#include "runner/job/internal.h"

bool jobs_find_named(struct jobs *jobs, const char *id_or_token, struct catalog_entry *out_job)
{
	return catalog_find(jobs->catalog, id_or_token, out_job) ||
	       catalog_find_token(jobs->catalog, id_or_token, out_job);
}

bool jobs_find_token(struct jobs *jobs, const char *token, struct catalog_entry *out_job)
{
	return catalog_find_token(jobs->catalog, token, out_job);
}

int jobs_find_for_tenant_id(struct jobs *jobs, int64_t tenant, const char *name,
                            struct catalog_entry *out_job, struct error *err)
{
	struct catalog_entry job;
	if (strcmp(name, "latest") == 0)
		return catalog_latest(jobs->catalog, tenant, out_job)
		               ? 0
		               : error_msg(err, ENOENT, "there is no job yet");
	if (!jobs_find_named(jobs, name, &job) || job.tenant != tenant)
		return error_msg(err, ENOENT, "there is no job '%.100s'", name);
	*out_job = job;
	return 0;
}

int jobs_find(struct jobs *jobs, const char *name, struct catalog_entry *out_job, struct error *err)
{
	if (strcmp(name, "latest") == 0)
		return jobs_find_for_tenant_id(jobs, ANY_TENANT, name, out_job, err);
	if (jobs_find_named(jobs, name, out_job))
		return 0;
	return error_msg(err, ENOENT, "there is no job '%.100s': `jobfs ls` lists them", name);
}

int jobs_find_for_tenant(struct jobs *jobs, const char *tenant, const char *name,
                         struct catalog_entry *out_job, struct error *err)
{
	int64_t id = NO_TENANT;
	return tenant_row_find(jobs->store, tenant, &id, err)
	               ?: jobs_find_for_tenant_id(jobs, id, name, out_job, err);
}

struct describe_request {
	job_predicate *passes;
	const void *context;
	json_t *record;
};

/* A job that isn't live and hasn't finished was recovered, but a full disk has kept its row from
 * being updated. */
static int describe_stored(void *context, const struct job_row *stored, struct error *err)
{
	struct describe_request *request = context;
	if (request->passes && !request->passes(request->context, stored))
		return 0;
	struct job_row row = *stored;
	if (!row.finished_at)
		record_set_outcome(&row, &(struct job_outcome){ END_DAEMON_LOST });
	request->record = record_describe(&row);
	return request->record ? 0 : error_oom(err);
}

static char *copy_labels(struct job *job)
{
	HOLD(&job->lock);
	return strdup(job->record.labels);
}

static int describe_live(struct describe_request *request, struct job *job, struct error *err)
{
	AUTO_FREE char *labels = copy_labels(job);
	if (!labels)
		return error_oom(err);
	struct job_row partial = { .name = job->entry.name,
		                   .command = job->record.command,
		                   .labels = labels };
	if (request->passes && !request->passes(request->context, &partial))
		return 0;
	request->record = job_describe(job);
	return request->record ? 0 : error_oom(err);
}

int jobs_describe_if(struct jobs *jobs, const struct catalog_entry *job, job_predicate *passes,
                     const void *context, json_t **out_record, struct error *err)
{
	struct describe_request request = { passes, context };
	AUTO_JOB struct job *live = job_get(jobs, job);
	int rc = live ? describe_live(&request, live, err)
	              : job_rows_each(jobs->store, job->volume, job->volume, describe_stored,
	                              &request, err);
	if (rc == 0)
		*out_record = request.record;
	else
		json_decref(request.record);
	return rc;
}

int jobs_describe(struct jobs *jobs, const struct catalog_entry *job, json_t **out_record,
                  struct error *err)
{
	int rc = jobs_describe_if(jobs, job, NULL, NULL, out_record, err);
	return rc == 0 && !*out_record ? error_msg(err, ENOENT, "the job '%s' is gone", job->name)
	                               : rc;
}

/* Records are read from the last commit, so this commits if the job hasn't finished. */
void jobs_commit_if_live(struct jobs *jobs, const struct catalog_entry *job)
{
	AUTO_VOLUME struct volume *volume =
		job->finished_at ? NULL : volume_get_cached(jobs->tree, job->volume);
	if (!volume)
		return;
	volume_wait_published(volume, false, clock_steady() + 2 * SECOND);
	jobs_commit_if_possible(jobs);
}

static int open_path(struct jobs *jobs, int64_t id, const char *path, struct handle **out_handle,
                     struct error *err)
{
	AUTO_VOLUME struct volume *volume = NULL;
	uint64_t ino = 0;
	int rc = volume_get(jobs->tree, id, &volume, err);
	if (rc < 0)
		return rc;
	rc = volume_resolve(volume, path, &ino, err);
	if (rc < 0)
		return rc;
	rc = mount_write_back(jobs->mount, volume, ino, err);
	return rc < 0 ? rc : handle_open(volume, ino, false, out_handle, err);
}

static int open_artifact_id(struct jobs *jobs, const struct catalog_entry *job, const char *id,
                            struct handle **out_handle, struct error *err)
{
	AUTO_FREE char *path = NULL;
	jobs_commit_if_live(jobs, job);
	int rc = artifact_find_path(jobs->store, job->volume, id, &path, err);
	if (rc != 0)
		return rc;
	/* With no such artifact, `err` still describes the caller's failed lookup of the path. */
	return path ? open_path(jobs, job->volume, path, out_handle, err) : -ENOENT;
}

int jobs_open_artifact(struct jobs *jobs, const struct catalog_entry *job, const char *path,
                       struct handle **out_handle, struct error *err)
{
	int rc = open_path(jobs, job->volume, path, out_handle, err);
	if (rc == -ENOENT && text_starts(path, "art_"))
		rc = open_artifact_id(jobs, job, path, out_handle, err);
	return rc < 0 ? error_wrap(err, rc, "'%.300s' of job %s", path, job->name) : 0;
}

int jobs_open_log(struct jobs *jobs, const struct catalog_entry *job, const char *stream,
                  struct handle **out_handle, struct error *err)
{
	int rc = open_path(jobs, job->logs, stream, out_handle, err);
	return rc < 0 ? error_wrap(err, rc, "the log '%.40s' of job %s", stream, job->name) : 0;
}

int jobs_last_event(struct jobs *jobs, const struct catalog_entry *job, uint64_t *out_id,
                    struct error *err)
{
	struct event_position end;
	int rc = event_rows_end(jobs->store, job->volume, &end, err);
	if (rc < 0)
		return rc;
	*out_id = end.id;
	return 0;
}

int jobs_read_event_batch(struct jobs *jobs, const struct catalog_entry *job, uint64_t *after,
                          struct buffer *out, struct error *err)
{
	AUTO_BUFFER struct buffer stored = { 0 };
	AUTO_FREE char *directory = NULL;
	int rc = jobs_host_directory(jobs, &directory, err)
	                 ?: event_log_read(jobs->store, job->volume, after, &stored, err);
	if (rc > 0)
		host_path_add_to_events(directory, job->name, &stored, out);
	return out->failed ? error_oom(err) : rc;
}

int jobs_read_events(struct jobs *jobs, const struct catalog_entry *job, uint64_t *after,
                     line_emitter *emit, void *context, struct error *err)
{
	if (!job->finished_at)
		jobs_commit_if_possible(jobs);
	for (;;) {
		AUTO_BUFFER struct buffer lines = { 0 };
		int rc = jobs_read_event_batch(jobs, job, after, &lines, err);
		if (rc <= 0)
			return rc;
		rc = emit(context, lines.data, lines.size, err);
		if (rc < 0)
			return rc;
	}
}

struct record_array_writer {
	FILE *out;
	bool has_elements;
};

static int write_element(void *context, json_t *record, struct error *err)
{
	struct record_array_writer *writer = context;
	if (fputs(writer->has_elements ? ",\n" : "\n", writer->out) < 0 ||
	    json_dumpf(record, writer->out, RECORD_JSON) < 0)
		return error_set(err, EIO, "write artifacts.json");
	writer->has_elements = true;
	return 0;
}

/* The mount checks the stream for errors. */
int jobs_write_virtual_file(void *jobs, int64_t volume, enum virtual_file which, FILE *out,
                            struct error *err)
{
	struct catalog_entry job;
	if (!catalog_get(((struct jobs *)jobs)->catalog, volume, &job))
		return error_msg(err, ENOENT, "the job is gone");
	if (which == VIRTUAL_FILE_ARTIFACTS) {
		(void)fprintf(out, "{\"job_id\": \"%s\", \"artifacts\": [", job.name);
		int rc = jobs_list_artifacts(jobs, &job, write_element,
		                             &(struct record_array_writer){ out }, err);
		(void)fputs("\n]}\n", out);
		return rc;
	}
	AUTO_JSON json_t *record = NULL;
	int rc = jobs_describe(jobs, &job, &record, err);
	if (rc == 0 &&
	    (json_dumpf(record, out, JSON_INDENT(2) | RECORD_JSON) < 0 || fputs("\n", out) < 0))
		return error_set(err, EIO, "write job.json");
	return rc;
}
