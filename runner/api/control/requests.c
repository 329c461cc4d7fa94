/* requests.c - the requests for records, and those about the daemon itself. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/control/connection.h"
#include "runner/api/control/reply_stream.h"
#include "runner/job/records/query.h"
#include "runner/service/maintenance.h"

static json_t *mount_as_bytes(struct jobs *jobs)
{
	AUTO_FREE char *path = jobs_mount_path(jobs);
	return path ? wire_from_bytes(path) : NULL;
}

static json_t *describe_fault(const struct error *fault)
{
	return fault->code ? text_to_json(fault->text) : json_null();
}

static int describe_remote(const struct control_context *service, json_t **out_remote,
                           struct error *err)
{
	const struct bucket_address *address = &service->settings->remote.address;
	struct remote_status status;
	int rc = jobs_remote_status(service->jobs, &status, err);
	if (rc <= 0)
		return rc;
	*out_remote = json_pack(
		"{s:o, s:I, s:I, s:I, s:I, s:s?, s:I, s:o, s:o}", "url",
		json_sprintf("%s/%s/%s", address->endpoint, address->name, address->prefix ?: ""),
		"waiting_jobs", (json_int_t)status.waiting_jobs, "waiting_bytes",
		(json_int_t)status.waiting_bytes, "waiting_removals",
		(json_int_t)status.waiting_removals, "cached_bytes",
		(json_int_t)status.cached_bytes, "listed_at",
		status.listed_at ? time_format(status.listed_at).text : NULL, "refused_jobs",
		(json_int_t)status.refused_jobs, "refusal",
		status.refused_jobs ? describe_fault(&status.refusal) : json_null(), "error",
		describe_fault(&status.fault));
	return *out_remote ? 0 : error_oom(err);
}

int control_handle_sync(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	struct progress progress = reply_stream_progress(&reply_stream);
	int64_t timeout = json_get_integer(request, "timeout");
	int64_t deadline = timeout > 0 ? clock_steady() + MIN(timeout, INT64_MAX / 2) : NEVER;
	return jobs_sync(connection->service->jobs, deadline, &progress, err)
	               ?: describe_remote(connection->service, out_result, err);
}

int control_handle_status(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	const struct control_context *service = connection->service;
	struct jobs_status status = jobs_status(service->jobs);
	json_t *remote = NULL;
	uint64_t restored = 0;
	int rc = jobs_count_restored(service->jobs, &restored, err)
	                 ?: describe_remote(service, &remote, err);
	if (rc < 0)
		return rc;
	return control_set_result(
		json_pack("{s:i, s:o, s:o, s:s, s:i, s:s, s:I, s:I, s:I, s:o, s:I, s:o?}", "pid",
	                  getpid(), "mount", mount_as_bytes(service->jobs), "store",
	                  wire_from_bytes(service->store_path), "version", JOBFS_VERSION, "format",
	                  STORE_FORMAT, "started_at", time_format(service->started_at).text, "jobs",
	                  (json_int_t)status.jobs, "running_jobs", (json_int_t)status.running,
	                  "store_bytes", (json_int_t)status.store_bytes, "store_error",
	                  describe_fault(&status.store_fault), "restored_jobs",
	                  (json_int_t)restored, "remote", remote),
		out_result, err);
}

/* Only the owner may move the mount, since the daemon makes the directory and mounts on it with its
 * own rights. */
static int move_mount(struct control_connection *connection, const json_t *value, struct error *err)
{
	AUTO_FREE char *path = wire_to_bytes(value);
	if (!path || path[0] != '/')
		return error_malformed_request(err, "path");
	if (!connection->is_owner)
		return error_msg(err, EACCES,
		                 "permission denied: only the store's owner may move its mount");
	return jobs_move_mount(connection->service->jobs, path, err);
}

static int check_mounted(struct jobs *jobs, struct error *err)
{
	struct error fault = jobs_status(jobs).store_fault;
	return fault.code == ENOTCONN ? error_msg(err, ENOTCONN, "%s", fault.text) : 0;
}

int control_handle_mount(struct control_connection *connection, const json_t *request,
                         json_t **out_result, struct error *err)
{
	const json_t *path = json_object_get(request, "path");
	int rc = path ? move_mount(connection, path, err)
	              : check_mounted(connection->service->jobs, err);
	if (rc < 0)
		return rc;
	return control_set_result(
		json_pack("{s:o}", "mount", mount_as_bytes(connection->service->jobs)), out_result,
		err);
}

int control_handle_stop(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	struct error why;
	connection->is_forced = json_get_flag(request, "force");
	if (!connection->is_forced && jobs_flush(connection->service->jobs, &why) < 0)
		return error_msg(err, why.code,
		                 "stopping now would lose what was written last, so the daemon "
		                 "goes on: %.700s; " STOP_ADVICE,
		                 why.text);
	connection->wants_stop = true;
	return 0;
}

int control_handle_jobs(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	struct job_filter filter = { json_object_get(request, "labels"),
		                     json_object_get(request, "statuses"),
		                     json_get_text(request, "tenant") };
	int rc = jobs_list(connection->service->jobs, &filter, control_send_row, connection, err);
	return rc < 0 ? rc : control_set_result(json_object(), out_result, err);
}

int control_handle_artifacts(struct control_connection *connection, const json_t *request,
                             json_t **out_result, struct error *err)
{
	struct catalog_entry job;
	int rc = control_find_job(connection, request, &job, err);
	if (rc == 0)
		rc = jobs_list_artifacts(connection->service->jobs, &job, control_send_row,
		                         connection, err);
	return rc < 0 ? rc
	              : control_set_result(json_pack("{s:s}", "job_id", job.name), out_result, err);
}

int control_handle_show(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	struct catalog_entry job;
	int rc = control_find_job(connection, request, &job, err);
	return rc < 0 ? rc : jobs_describe(connection->service->jobs, &job, out_result, err);
}
