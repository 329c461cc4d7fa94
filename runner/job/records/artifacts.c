/* artifacts.c - a job's artifact records, with the path of each on this host. */
#include "runner/job/records/query.h"

#include <string.h>

#include "fs/artifact/host_path.h"
#include "fs/base/cleanup.h"
#include "runner/job/context.h"
#include "runner/job/records/internal.h"

/* A reader of artifacts.json can get here while the mount is being started or stopped. */
int jobs_host_directory(struct jobs *jobs, char **out_path, struct error *err)
{
	HOLD(&jobs->mount_lock);
	if (!jobs->mount)
		return error_msg(err, ENOTCONN, "the store isn't mounted");
	*out_path = strdup(mount_jobs_path(jobs->mount));
	return *out_path ? 0 : error_oom(err);
}

int jobs_add_host_path(struct jobs *jobs, json_t *record, struct error *err)
{
	AUTO_FREE char *directory = NULL;
	int rc = jobs_host_directory(jobs, &directory, err);
	if (rc == 0 && record && !host_path_add_to_record(directory, record))
		return error_oom(err);
	return rc;
}

struct host_path_sink {
	struct jobs *jobs;
	record_emitter *emit;
	void *context;
};

static int emit_with_host_path(void *context, json_t *record, struct error *err)
{
	const struct host_path_sink *sink = context;
	return jobs_add_host_path(sink->jobs, record, err)
	               ?: sink->emit(sink->context, record, err);
}

int jobs_list_artifacts(struct jobs *jobs, const struct catalog_entry *job, record_emitter *emit,
                        void *context, struct error *err)
{
	jobs_commit_if_live(jobs, job);
	return artifacts_list(jobs->store, job->volume, emit_with_host_path,
	                      &(struct host_path_sink){ jobs, emit, context }, err);
}

int jobs_page_artifacts(struct jobs *jobs, const struct catalog_entry *job,
                        struct artifact_page *page, record_emitter *emit, void *context,
                        struct error *err)
{
	jobs_commit_if_live(jobs, job);
	return artifacts_list_page(jobs->store, job->volume, page, emit_with_host_path,
	                           &(struct host_path_sink){ jobs, emit, context }, err);
}

int jobs_describe_artifact(struct jobs *jobs, const struct catalog_entry *job,
                           const char *artifact_id, json_t **out_record, struct error *err)
{
	jobs_commit_if_live(jobs, job);
	int rc = artifact_find(jobs->store, job->volume, artifact_id, out_record, err);
	if (rc == 0 && !*out_record)
		return error_msg(err, ENOENT, "the job '%s' has no artifact '%.100s'", job->name,
		                 artifact_id);
	return rc ?: jobs_add_host_path(jobs, *out_record, err);
}
