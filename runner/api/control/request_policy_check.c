/* request_policy_check.c - the request that tries a policy in a job of its own, for `jobfs policy
 * check`. */
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/api/control/connection.h"
#include "runner/job/lifecycle/follower.h"
#include "runner/service/maintenance.h"

/* Waits for the job's end even if the client has gone. */
static int end_and_remove(struct jobs *jobs, const struct catalog_entry *entry, struct error *err)
{
	struct job *job = job_get(jobs, entry);
	struct follower *follower = NULL;
	job_cancel(job);
	int rc = follower_new(job, FOLLOW_STAGE, &follower, err);
	while (rc == 0 && follower_check(follower) < STAGE_FINISHED)
		poll(&(struct pollfd){ follower_fd(follower), POLLIN }, 1, -1);
	follower_free(follower);
	job_release(job);
	return rc ?: jobs_remove(jobs, entry, err);
}

/* Only a sandbox shows whether this machine can enforce every field, so a job is made that runs
 * nothing. If the daemon dies before it has removed that job, the next daemon removes it. */
int control_handle_try_policy(struct control_connection *connection, const json_t *request,
                              json_t **out_result, struct error *err)
{
	struct jobs *jobs = connection->service->jobs;
	char random[17];
	text_random(random, sizeof(random));
	AUTO_JSON json_t *result = NULL;
	AUTO_JSON json_t *run =
		json_pack("{s:s+, s:b, s:O*, s:{s:I, s:i}}", "id", "policy-check-", random, "trial",
	                  true, "policy", json_object_get(request, "policy"), "limits", "timeout",
	                  (json_int_t)60 * SECOND, "idle_timeout", 0);
	if (!run)
		return error_oom(err);
	int rc = control_handle_run(connection, run, &result, err);
	const char *failure = json_get_text(json_object_get(result, "job"), "error");
	if (failure)
		rc = error_msg(err, ENOTSUP, "%s", failure);

	struct catalog_entry entry;
	int removed = jobs_find(jobs, json_get_text(run, "id"), &entry, NULL) == 0
	                      ? end_and_remove(jobs, &entry, rc < 0 ? NULL : err)
	                      : 0;
	return rc ?: removed ?: control_set_result(json_object(), out_result, err);
}
