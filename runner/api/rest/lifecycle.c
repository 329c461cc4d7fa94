/* lifecycle.c - the routes that start, end and delete a job. */
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/api/http/call.h"
#include "runner/api/rest/internal.h"
#include "runner/service/maintenance.h"

/* How long a submission waits for its sandbox. Building one takes milliseconds, unless its template
 * must be unpacked first. */
#define BUILDING_TIMEOUT (2 * SECOND)

static int reply_created(struct http_call *call, struct job *job, struct error *err)
{
	struct job_report report;
	int rc = job_report(job, &report, err);
	if (rc < 0)
		return rc;
	json_decref(report.limit_hints);
	http_call_set_header(call, "Location", "/v1/jobs/%s",
	                     json_get_text(report.record, "job_id"));
	return http_call_reply_json(call, 201, report.record, err);
}

static int start_job(struct http_call *call, struct job **out_job, struct error *err)
{
	CLEANUP(job_spec_free) struct job_spec spec = { 0 };
	char **argv = NULL;
	int rc = submission_read(call, &spec, &argv, err);
	if (rc < 0)
		return rc;
	struct command_request first = { .argv = (const char *const *)argv, .detached = true };
	struct job_request request = { &spec, .is_remote = true, .command = argv ? &first : NULL };
	struct job_command *command = NULL;
	rc = job_start(call->jobs, &request, out_job, &command, err);
	command_release(command);
	wire_vector_free(argv);
	return rc;
}

int rest_submit(struct http_call *call, struct error *err)
{
	struct job *job = NULL;
	int rc = start_job(call, &job, err);
	if (rc < 0)
		return rc;
	rc = http_call_wait_for_stage(call, job, STAGE_RUNNING, clock_steady() + BUILDING_TIMEOUT,
	                              err)
	             ?: reply_created(call, job, err);
	job_release(job);
	return rc;
}

static int end_job(struct http_call *call, void (*end)(struct job *), struct error *err)
{
	struct job *job = job_get(call->jobs, &call->job);
	end(job);
	int rc = http_call_wait_for_stage(call, job, STAGE_FINISHED, NEVER, err);
	job_release(job);
	return rc ?: rest_show_job(call, err);
}

int rest_finish(struct http_call *call, struct error *err)
{
	return end_job(call, job_finish, err);
}

int rest_cancel(struct http_call *call, struct error *err)
{
	return end_job(call, job_cancel, err);
}

int rest_delete(struct http_call *call, struct error *err)
{
	return jobs_remove(call->jobs, &call->job, err)
	               ?: http_call_reply_bytes(call, 204, NULL, NULL, 0, err);
}
