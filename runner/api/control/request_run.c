/* The requests that start and end jobs and commands, which stand between the client and those. */
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/connection.h"
#include "runner/api/control/decode.h"
#include "runner/job/lifecycle/follower.h"

static int send_warnings(struct control_connection *connection, struct job *job, struct error *err)
{
	AUTO_JSON json_t *warnings = job_warnings(job);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < json_array_size(warnings); i++)
		rc = wire_send(&connection->wire,
		               json_pack("{s:O}", "warning", json_array_get(warnings, i)), NULL,
		               err);
	return rc;
}

static int send_streams(struct control_connection *connection, struct job_command *command,
                        struct error *err)
{
	CLEANUP(wire_fds_close) struct wire_fds stdio = { 0 };
	stdio.count = command_take_stdio(command, stdio.fd);
	json_t *message = json_pack("{s:[s, s, s*]}", "streams", "stdin", "stdout",
	                            stdio.count > 2 ? "stderr" : NULL);
	return wire_send(&connection->wire, message, &stdio, err);
}

static int hear_client(struct control_connection *connection, struct job_command *command,
                       struct error *err)
{
	for (;;) {
		AUTO_JSON json_t *message = NULL;
		int rc = wire_receive(&connection->wire, 0, &message, NULL, err);
		if (rc < 0)
			return rc == -ETIMEDOUT ? 0 : rc;
		const json_t *signal = json_object_get(message, "signal");
		if (json_get_flag(message, "kill"))
			command_kill(command);
		else if (signal)
			command_signal(command, (int)json_integer_value(signal));
		else
			command_resize(command, decode_terminal_size(message));
	}
}

enum milestone {
	STARTED,
	HAS_PID,
	DONE,
};

/* Serves the client until then, or until the command is done. */
static int await_command(struct control_connection *connection, struct job_command *command,
                         enum milestone until, struct command_status *out_status, struct error *err)
{
	for (;;) {
		int rc = hear_client(connection, command, err);
		command_status(command, out_status);
		if (rc < 0 || out_status->done ||
		    (until < DONE && out_status->started && (until == STARTED || out_status->pid)))
			return rc;
		struct pollfd waits[] = { { connection->wire.fd, POLLIN },
			                  { command_status_fd(command), POLLIN } };
		poll(waits, ARRAY_SIZE(waits), -1);
	}
}

static json_t *describe_command(struct job_command *command, const struct command_status *status,
                                bool with_end)
{
	json_t *described = json_pack(
		"{s:I, s:i, s:[I, I]}", "number", (json_int_t)status->number, "pid", status->pid,
		"log_starts", (json_int_t)status->log_starts[0], (json_int_t)status->log_starts[1]);
	if (with_end &&
	    json_object_update_new(
		    described,
		    json_pack("{s:i, s:o*, s:o*, s:b, s:b, s:I, s:b, s:b}", "exit_code",
	                      status->exit_code, "error",
	                      status->failure.code ? wire_from_bytes(status->failure.text) : NULL,
	                      "notes", command_limit_hints(command), "output_cut",
	                      status->output_truncated, "log_cut", status->log_truncated, "changes",
	                      (json_int_t)status->changes, "shares_events", status->shares_events,
	                      "ended_job", status->ended_job)) < 0)
		json_decref(TAKE(described));
	return described;
}

/* Consumes the command, and adds it to the result. `new_job` is the one made for it, or NULL. */
static int attend(struct control_connection *connection, struct job *new_job,
                  struct job_command *command, const json_t *request, json_t *result,
                  struct error *err)
{
	struct command_status status;
	bool detached = json_get_flag(request, "detach");
	bool awaits_pid = json_get_flag(request, "awaits_pid"); /* and so for init */
	int rc = await_command(connection, command, awaits_pid ? HAS_PID : STARTED, &status, err);
	if (rc == 0 && new_job)
		rc = send_warnings(connection, new_job, err);
	if (rc == 0 && status.started && !detached)
		rc = send_streams(connection, command, err)
		             ?: await_command(connection, command, DONE, &status, err);
	if (rc < 0)
		command_kill(command);
	else if (json_object_set_new(
			 result, "command",
			 describe_command(command, &status, !detached || !status.started)) < 0)
		rc = error_oom(err);
	command_release(command);
	return rc;
}

static int await_stage(struct control_connection *connection, struct job *job, enum job_stage stage,
                       struct error *err)
{
	struct follower *follower = NULL;
	int rc = follower_new(job, FOLLOW_STAGE, &follower, err);
	while (rc == 0 && follower_check(follower) < stage)
		rc = control_wait_readable(connection, follower_fd(follower), NULL, err);
	follower_free(follower);
	return rc;
}

/* Consumes the report, and adds it to the result. */
static int add_report(struct jobs *jobs, struct job_report report, json_t *result,
                      struct error *err)
{
	AUTO_FREE char *path = jobs_artifacts_path(jobs, json_get_text(report.record, "job_id"));
	json_t *more =
		json_pack("{s:o, s:o*, s:o}", "job", report.record, "notes", report.limit_hints,
	                  "artifacts_path", path ? wire_from_bytes(path) : NULL);
	return json_object_update_new(result, more) < 0 ? error_oom(err) : 0;
}

/* Nobody would know of a job whose client has left before it had the id. */
static int await_sandbox(struct control_connection *connection, struct job *job, struct error *err)
{
	int rc = await_stage(connection, job, STAGE_RUNNING, err)
	                 ?: send_warnings(connection, job, err);
	if (rc < 0)
		job_cancel(job);
	return rc;
}

int control_handle_run(struct control_connection *connection, const json_t *request,
                       json_t **out_result, struct error *err)
{
	struct jobs *jobs = connection->service->jobs;
	CLEANUP(decoded_request_free) struct decoded_request decoded = { 0 };
	struct job *job = NULL;
	struct job_command *command = NULL;
	int rc = decode_job(request, &decoded, err);
	decoded.job.caller = connection->caller;
	const char *chosen = json_get_text(request, "chosen_template");
	const struct templates *templates = &connection->service->settings->templates;
	rc = rc ?: decode_template_choice(request, chosen, templates, &decoded, err);
	if (rc == 0)
		rc = job_start(jobs, &decoded.job, &job, &command, err);
	if (rc < 0)
		return rc;

	AUTO_JSON json_t *result = json_object();
	struct job_report report = { 0 };
	rc = command ? attend(connection, job, command, request, result, err)
	             : await_sandbox(connection, job, err);
	if (rc == 0)
		rc = job_report(job, &report, err) ?: add_report(jobs, report, result, err);
	job_release(job);
	return rc ?: control_set_result(TAKE(result), out_result, err);
}

int control_handle_exec(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	CLEANUP(decoded_request_free) struct decoded_request decoded = { 0 };
	struct catalog_entry entry;
	int rc = control_find_job(connection, request, &entry, err)
	                 ?: decode_command(request, &decoded, err);
	if (rc != 0)
		return rc;
	struct job_command *command = NULL;
	uint64_t last_event = 0;
	if (json_get_flag(request, "marks_events"))
		rc = jobs_last_event(connection->service->jobs, &entry, &last_event, err);
	AUTO_JSON json_t *result = json_pack("{s:I}", "after_event", (json_int_t)last_event);
	rc = rc ?: jobs_exec(connection->service->jobs, &entry, &decoded.command, &command, err);
	if (rc == 0)
		rc = attend(connection, NULL, command, request, result, err);
	return rc ?: control_set_result(TAKE(result), out_result, err);
}

int control_handle_kill(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	struct catalog_entry job;
	int rc = control_find_job(connection, request, &job, err);
	if (rc < 0)
		return rc;
	pid_t pid = (pid_t)json_get_integer(request, "pid");
	return control_set_result(
		json_pack("{s:b}", "killed",
	                  jobs_kill_command(connection->service->jobs, &job, pid)),
		out_result, err);
}

int control_handle_set_policy(struct control_connection *connection, const json_t *request,
                              json_t **out_result, struct error *err)
{
	CLEANUP(decoded_request_free) struct decoded_request decoded = { 0 };
	struct catalog_entry entry;
	struct policy_change change;
	int rc = control_find_job(connection, request, &entry, err)
	                 ?: decode_policy(json_object_get(request, "policy") ?: json_null(),
	                                  &decoded, err);
	if (rc == 0)
		rc = jobs_set_policy(connection->service->jobs, &entry, decoded.policy_name,
		                     decoded.policy_text, &change, err);
	if (rc == 0 && change.changes_immutable_sections)
		rc = control_send_warning(
			connection,
			"only network_policies was replaced: the file's other sections "
			"differ from the job's, which are fixed",
			err);
	if (rc == 0 && change.excludes_running_commands)
		rc = control_send_warning(
			connection,
			"the job had no network, so only commands that start from now "
			"on get it",
			err);
	if (rc != 0)
		return rc;
	return control_set_result(json_pack("{s:s, s:I, s:s}", "job_id", entry.name,
	                                    "policy_version", (json_int_t)change.version,
	                                    "policy_hash", change.hash),
	                          out_result, err);
}

/* `end` may be NULL. */
static int see_out(struct control_connection *connection, const json_t *request,
                   void (*end)(struct job *), json_t **out_result, struct error *err)
{
	struct jobs *jobs = connection->service->jobs;
	struct catalog_entry entry;
	int rc = control_find_job(connection, request, &entry, err);
	if (rc != 0)
		return rc;
	struct job *job = job_get(jobs, &entry);
	if (end)
		end(job);
	struct job_report report = { 0 };
	rc = await_stage(connection, job, STAGE_FINISHED, err);
	if (rc == 0)
		rc = job ? job_report(job, &report, err)
		         : jobs_describe(jobs, &entry, &report.record, err);
	job_release(job);

	AUTO_JSON json_t *result = json_object();
	if (rc == 0)
		rc = add_report(jobs, report, result, err);
	return rc ?: control_set_result(TAKE(result), out_result, err);
}

int control_handle_finish(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	return see_out(connection, request, job_finish, out_result, err);
}

int control_handle_cancel(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	return see_out(connection, request, job_cancel, out_result, err);
}

int control_handle_wait(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	return see_out(connection, request, NULL, out_result, err);
}
