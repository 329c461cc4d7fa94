/* request_run.c - the requests that start, follow and end jobs and commands. */
#include <poll.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "fs/base/json.h"
#include "runner/api/control/connection.h"
#include "runner/api/control/decode.h"
#include "runner/job/command/subscriber.h"
#include "runner/job/lifecycle/follower.h"

/* The most that `capture` may ask for, of a stream's start and of its end. */
#define CAPTURE_BYTES_MAX (64 * KIB)

/* How often a client that gets no streams is told that its command still runs. */
#define ELAPSED_INTERVAL (5 * SECOND)

/* A command, and the client that started it. */
struct client_command {
	struct control_connection *connection;
	struct job_command *command;
	struct command_subscriber *subscriber;
	struct command_status status;
	bool is_captured; /* The output goes into the result, and the client gets no pipes. */
	struct output_capture captures[2];
};

static void client_command_free(struct client_command *run)
{
	buffer_free(&run->captures[0].bytes);
	buffer_free(&run->captures[1].bytes);
	subscriber_free(run->subscriber);
	command_release(run->command);
}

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

/* Acts on the signals, kills and resizes that the client has sent so far. */
static int handle_client_messages(struct control_connection *connection,
                                  struct job_command *command, struct error *err)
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

/* A waiter that serves the client while it waits for one descriptor. */
static int poll_and_serve_client(void *context, struct pollfd *waits, size_t count,
                                 int64_t deadline, struct error *err)
{
	struct client_command *run = context;
	assert(count == 1);
	struct pollfd all[] = { waits[0], { run->connection->wire.fd, POLLIN } };
	poll(all, ARRAY_SIZE(all), clock_poll_timeout(deadline));
	waits[0] = all[0];
	int rc = all[1].revents ? handle_client_messages(run->connection, run->command, err) : 0;
	return rc ?: all[0].revents != 0;
}

static int wait_for_command(struct client_command *run, enum command_milestone until,
                            int64_t deadline, struct error *err)
{
	struct command_wait wait = {
		until, deadline, { poll_and_serve_client, run }, run->captures
	};
	/* The wire may have read messages ahead, which poll() wouldn't show. */
	return handle_client_messages(run->connection, run->command, err)
	               ?: subscriber_wait(run->subscriber, &wait, &run->status, err);
}

static int wait_and_send_elapsed(struct client_command *run, struct error *err)
{
	int64_t began = clock_steady(), elapsed = 0;
	do {
		AUTO_JSON json_t *row =
			json_pack("{s:I}", "elapsed", (json_int_t)(elapsed / SECOND));
		elapsed += ELAPSED_INTERVAL;
		int rc = control_send_row(run->connection, row, err)
		                 ?: wait_for_command(run, COMMAND_DONE, began + elapsed, err);
		if (rc < 0)
			return rc;
	} while (!run->status.done);
	return 0;
}

static json_t *describe_capture(const struct output_capture *capture)
{
	AUTO_BUFFER struct buffer kept = { 0 };
	base64_encode(&kept, buffer_text(&capture->bytes), capture->bytes.size);
	if (kept.failed || capture->bytes.failed)
		return NULL;
	return json_pack("{s:s, s:I}", "kept", buffer_text(&kept), "size",
	                 (json_int_t)capture->size);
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

/* Follows the command until it is done or, if it is detached, has started. */
static int follow_command(struct client_command *run, struct job *new_job, const json_t *request,
                          struct error *err)
{
	if (!run->subscriber) {
		int rc = subscriber_new(SUBSCRIBE_STATUS, &run->subscriber, err)
		                 ?: command_subscribe(run->command, run->subscriber, err);
		if (rc < 0)
			return rc;
	}
	/* The pid comes from the sandbox's init, so waiting for it means waiting for init. */
	bool awaits_pid = json_get_flag(request, "awaits_pid");
	int rc = wait_for_command(run, awaits_pid ? COMMAND_HAS_PID : COMMAND_STARTED, NEVER, err);
	if (rc == 0 && new_job)
		rc = send_warnings(run->connection, new_job, err);
	if (rc < 0 || !run->status.started || json_get_flag(request, "detach"))
		return rc;
	if (run->is_captured)
		return wait_and_send_elapsed(run, err);
	return send_streams(run->connection, run->command, err)
	               ?: wait_for_command(run, COMMAND_DONE, NEVER, err);
}

/* Follows the command and adds it to the result, or kills it if the client goes. `new_job` is the
 * job that was made for the command, or NULL. */
static int serve_command(struct client_command *run, struct job *new_job, const json_t *request,
                         json_t *result, struct error *err)
{
	int rc = follow_command(run, new_job, request, err);
	if (rc < 0) {
		command_kill(run->command);
		return rc;
	}
	bool with_end = !json_get_flag(request, "detach") || !run->status.started;
	if (json_object_set_new(result, "command",
	                        describe_command(run->command, &run->status, with_end)) < 0)
		return error_oom(err);
	if (!run->is_captured)
		return 0;
	json_t *output = json_pack("[o, o]", describe_capture(&run->captures[0]),
	                           describe_capture(&run->captures[1]));
	return json_object_set_new(result, "output", output) < 0 ? error_oom(err) : 0;
}

static int wait_for_stage(struct control_connection *connection, struct job *job,
                          enum job_stage stage, struct error *err)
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

/* Cancels the job if the client leaves before it has the id, since nobody would know of that
 * job. */
static int wait_for_sandbox(struct control_connection *connection, struct job *job,
                            struct error *err)
{
	int rc = wait_for_stage(connection, job, STAGE_RUNNING, err)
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
	CLEANUP(client_command_free) struct client_command run = { connection };
	int rc = decode_job(request, &decoded, err);
	decoded.job.caller = connection->caller;
	const char *chosen = json_get_text(request, "chosen_template");
	const struct templates *templates = &connection->service->settings->templates;
	rc = rc ?: decode_template_choice(request, chosen, templates, &decoded, err);
	if (rc == 0)
		rc = job_start(jobs, &decoded.job, &job, &run.command, err);
	if (rc < 0)
		return rc;

	AUTO_JSON json_t *result = json_object();
	struct job_report report = { 0 };
	rc = run.command ? serve_command(&run, job, request, result, err)
	                 : wait_for_sandbox(connection, job, err);
	if (rc == 0)
		rc = job_report(job, &report, err) ?: add_report(jobs, report, result, err);
	job_release(job);
	return rc ?: control_set_result(TAKE(result), out_result, err);
}

/* If the request has `capture`, makes the subscriber that collects the command's output. */
static int prepare_capture(struct client_command *run, const json_t *request, struct error *err)
{
	size_t size = MIN(json_get_count(request, "capture"), CAPTURE_BYTES_MAX);
	if (size == 0 || json_get_flag(request, "detach"))
		return 0;
	run->is_captured = true;
	run->captures[0] = run->captures[1] = (struct output_capture){ size, size };
	return subscriber_new(SUBSCRIBE_OUTPUT, &run->subscriber, err);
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
	CLEANUP(client_command_free) struct client_command run = { connection };
	rc = prepare_capture(&run, request, err);
	uint64_t last_event = 0;
	if (rc == 0 && json_get_flag(request, "marks_events"))
		rc = jobs_last_event(connection->service->jobs, &entry, &last_event, err);
	if (rc < 0)
		return rc;
	decoded.command.subscriber = run.subscriber;
	rc = jobs_exec(connection->service->jobs, &entry, &decoded.command, &run.command, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *result = json_pack("{s:I}", "after_event", (json_int_t)last_event);
	rc = serve_command(&run, NULL, request, result, err);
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
		rc = jobs_set_policy(connection->service->jobs, &entry, decoded.spec.policy.name,
		                     decoded.spec.policy.text, &change, err);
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

/* Ends the job with `end`, unless that is NULL, and waits until it has finished. */
static int end_and_wait(struct control_connection *connection, const json_t *request,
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
	rc = wait_for_stage(connection, job, STAGE_FINISHED, err);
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
	return end_and_wait(connection, request, job_finish, out_result, err);
}

int control_handle_cancel(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	return end_and_wait(connection, request, job_cancel, out_result, err);
}

int control_handle_wait(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	return end_and_wait(connection, request, NULL, out_result, err);
}
