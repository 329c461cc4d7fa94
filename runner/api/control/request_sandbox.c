/* request_sandbox.c - the `sandbox` request, with which MCP inspects a job, checks that it may use
 * it, and changes its lifetime and labels. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "runner/api/control/connection.h"
#include "runner/api/control/decode.h"
#include "runner/job/lifecycle/lifetime.h"

/* Fails unless the job was granted what the `run` in the request's `like` would be. */
static int check_like(struct control_connection *connection, struct job *job, const json_t *request,
                      struct error *err)
{
	const json_t *like = json_object_get(request, "like");
	bool same_start = json_get_flag(request, "same_start");
	CLEANUP(decoded_request_free) struct decoded_request decoded = { 0 };
	int rc = decode_job(like, &decoded, err)
	                 ?: decode_template_choice(like, job_template_name(job),
	                                           &connection->service->settings->templates,
	                                           &decoded, err);
	if (!same_start)
		free(TAKE(decoded.spec.from));
	if (rc == 0)
		rc = job_matches(job, &decoded.job, same_start, err);
	if (rc == 0 || rc == -EPERM)
		return error_msg(err, EPERM,
		                 "it was made with another policy, or other inputs, first files, "
		                 "variables, secrets, "
		                 "limits or options, than this server was started with");
	return MIN(rc, 0);
}

static int update_lifetime(struct jobs *jobs, const struct catalog_entry *job,
                           const json_t *request, struct error *err)
{
	int64_t lifetime = json_get_integer(request, "lifetime");
	if (lifetime <= 0)
		return 0;
	if (!json_get_flag(request, "resume"))
		return jobs_set_lifetime(jobs, job, lifetime, err);
	int rc = jobs_resume(jobs, job, lifetime, err);
	return rc == -EALREADY ? jobs_extend_lifetime(jobs, job, lifetime, err) : rc;
}

static int update_job(struct control_connection *connection, const struct catalog_entry *entry,
                      const json_t *request, struct error *err)
{
	struct jobs *jobs = connection->service->jobs;
	const json_t *like = json_object_get(request, "like");
	const json_t *labels = json_object_get(request, "labels");
	AUTO_JOB struct job *job = job_get(jobs, entry);
	bool runs = jobs_get_lifetime(jobs, entry, &(struct job_lifetime){ 0 }, NULL) == 0 && job;
	int rc = like && runs ? check_like(connection, job, request, err) : 0;
	rc = rc ?: update_lifetime(jobs, entry, request, err);
	if (rc < 0 || !labels || !job)
		return rc;
	rc = job_set_labels(job, labels, err);
	jobs_commit_if_possible(jobs);
	return rc;
}

int control_handle_sandbox(struct control_connection *connection, const json_t *request,
                           json_t **out_result, struct error *err)
{
	struct jobs *jobs = connection->service->jobs;
	struct catalog_entry job;
	struct job_lifetime lifetime = { .ends_at = NEVER };
	AUTO_JSON json_t *record = NULL;
	int rc = control_find_job(connection, request, &job, err)
	                 ?: update_job(connection, &job, request, err);
	if (rc != 0)
		return rc;
	bool runs = jobs_get_lifetime(jobs, &job, &lifetime, NULL) == 0;
	rc = jobs_describe(jobs, &job, &record, err);
	if (rc != 0)
		return rc;
	AUTO_FREE char *path = jobs_artifacts_path(jobs, job.name);
	AUTO_JOB struct job *live = job_get(jobs, &job);
	json_t *result = json_pack(
		"{s:O, s:s, s:b, s:s?, s:o, s:o*}", "job", record, "token", job.token, "runs", runs,
		"ends_at", lifetime.ends_at == NEVER ? NULL : time_format(lifetime.ends_at).text,
		"artifacts_path", path ? wire_from_bytes(path) : NULL, "workdir",
		live ? text_to_json(job_workdir(live)) : NULL);
	return control_set_result(result, out_result, err);
}
