/* Starting, ending and deleting a job. */
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/service/maintenance.h"
#include "runner/api/rest/internal.h"
#include "runner/api/http/call.h"

/* A sandbox takes milliseconds, unless its template must be unpacked first. */
#define BUILDING_PATIENCE (2 * SECOND)

static int reply_created(struct call *call, struct job *job, struct error *err)
{
	struct job_report report;
	int rc = job_report(job, &report, err);
	if (rc < 0)
		return rc;
	json_decref(report.notes);
	call_set_header(call, "Location", "/v1/jobs/%s", text_at(report.record, "job_id"));
	return call_reply_json(call, 201, report.record, err);
}

int handle_submit(struct call *call, struct error *err)
{
	CLEANUP(submission_free) struct submission submission = { 0 };
	struct job *job = NULL;
	struct job_command *command = NULL;
	int rc = submission_read(call, &submission, err)
	                 ?: job_start(call->jobs, &submission.job, &job, &command, err);
	if (rc < 0)
		return rc;
	command_release(command);
	rc = await_stage(call, job, STAGE_RUNNING, clock_steady() + BUILDING_PATIENCE, err)
	             ?: reply_created(call, job, err);
	job_release(job);
	return rc;
}

static int see_out(struct call *call, void (*end)(struct job *), struct error *err)
{
	struct job *job = job_get(call->jobs, &call->job);
	end(job);
	int rc = await_stage(call, job, STAGE_FINISHED, NEVER, err);
	job_release(job);
	return rc ?: handle_show_job(call, err);
}

int handle_finish(struct call *call, struct error *err)
{
	return see_out(call, job_finish, err);
}

int handle_cancel(struct call *call, struct error *err)
{
	return see_out(call, job_cancel, err);
}

int handle_delete(struct call *call, struct error *err)
{
	return jobs_remove(call->jobs, &call->job, err)
	               ?: call_reply_bytes(call, 204, NULL, NULL, 0, err);
}
