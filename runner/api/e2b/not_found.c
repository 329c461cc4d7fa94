/* not_found.c - explains why a sandbox isn't there. The SDKs recognize that case by the words "was
 * not found". */
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/http/call.h"
#include "runner/job/lifecycle/lifetime.h"

/* How long to wait for an ending job to record its end reason. */
#define FINISHING_TIMEOUT (2 * SECOND)

static const char *how_it_ended(const char *reason)
{
	static const char *const words[][2] = {
		{ "finished", "was killed" },
		{ "timeout", "expired" },
		{ "idle_timeout", "was idle for too long, and expired" },
		{ "out_of_memory", "ran out of memory" },
		{ "cancelled", "was cancelled" },
		{ "stopped", "ended when the daemon was stopped" },
		{ "daemon_lost", "was lost with the daemon" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcmp(words[i][0], reason) == 0)
			return words[i][1];
	return "ended";
}

static json_t *final_record(struct http_call *call, const struct catalog_entry *entry)
{
	json_t *record = NULL;
	struct job *job = job_get(call->jobs, entry);
	IGNORE_RESULT(http_call_wait_for_stage(call, job, STAGE_FINISHED,
	                                       clock_steady() + FINISHING_TIMEOUT, NULL));
	job_release(job);
	return jobs_describe(call->jobs, entry, &record, NULL) < 0 ? NULL : record;
}

int e2b_error_not_found(struct http_call *call, const char *id, const struct catalog_entry *job,
                        struct error *err)
{
	struct job_lifetime lifetime;
	if (job && jobs_get_lifetime(call->jobs, job, &lifetime, NULL) == 0)
		return error_msg(err, ESRCH,
		                 "the sandbox %s was not found among those that run: it is paused, "
		                 "and connecting to it resumes it",
		                 id);
	AUTO_JSON json_t *record = job ? final_record(call, job) : NULL;
	if (!record)
		return error_msg(
			err, ESRCH,
			"the sandbox %.100s was not found: there never was one of that id, "
			"or its job was deleted",
			id);
	const char *reason = json_get_text(record, "end_reason");
	const char *time = json_get_text(record, "finished_at");
	return error_msg(err, ESRCH,
	                 "the sandbox %s was not found: it %s%s%s. Its files are kept, at "
	                 "jobs/%s/artifacts in the mount and at /v1/jobs/%s/artifacts",
	                 id, reason ? how_it_ended(reason) : "is ending", time ? " at " : "",
	                 time ?: "", job->name, job->name);
}
