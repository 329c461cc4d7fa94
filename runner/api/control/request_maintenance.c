/* request_maintenance.c - the requests that maintain the store: remove, measure, collect, verify,
 * backup and confirm. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/reply_stream.h"
#include "runner/service/maintenance.h"

static int remove_job(struct jobs *jobs, const json_t *value, struct error *err)
{
	AUTO_FREE char *name = wire_to_bytes(value);
	struct catalog_entry job;
	int rc = name ? id_check("job id", name, err) : error_malformed_request(err, "jobs");
	if (rc == 0)
		rc = jobs_find(jobs, name, &job, err);
	return rc < 0 ? rc : jobs_remove(jobs, &job, err);
}

int control_handle_remove(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	struct progress progress = reply_stream_progress(&reply_stream);
	const json_t *names = json_object_get(request, "jobs");
	json_int_t failed = 0;
	for (size_t i = 0; i < json_array_size(names); i++) {
		struct error failure;
		int rc = progress_report(&progress, "removing", i, json_array_size(names), err);
		if (rc == 0 &&
		    remove_job(connection->service->jobs, json_array_get(names, i), &failure) < 0) {
			failed++;
			rc = control_send_warning(connection, failure.text, err);
		}
		if (rc < 0)
			return rc;
	}
	return control_set_result(json_pack("{s:I}", "failed", failed), out_result, err);
}

int control_handle_measure(struct control_connection *connection, const json_t *request,
                           json_t **out_result, struct error *err)
{
	return jobs_measure(connection->service->jobs, control_send_row, connection, out_result,
	                    err);
}

int control_handle_collect(struct control_connection *connection, const json_t *request,
                           json_t **out_result, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	struct progress progress = reply_stream_progress(&reply_stream);
	return jobs_collect(connection->service->jobs, &progress, out_result, err);
}

int control_handle_verify(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	struct progress progress = reply_stream_progress(&reply_stream);
	return jobs_verify(connection->service->jobs, json_get_flag(request, "remote"), &progress,
	                   control_send_row, connection, out_result, err);
}

enum {
	BACKUP_TIMEOUT_MS = 120000
};

struct backup_sender {
	struct reply_stream *reply_stream;
	size_t files;    /* How many files were begun. */
	uint64_t offset; /* The offset in the current file. */
};

static int begin_file(void *context, const char *name, uint64_t size, struct error *err)
{
	struct backup_sender *backup = context;
	backup->files++;
	backup->offset = 0;
	AUTO_JSON json_t *row = json_pack("{s:s}", "name", name);
	return control_send_row(backup->reply_stream->connection, row, err);
}

static int write_file(void *context, const void *bytes, size_t size, struct error *err)
{
	struct backup_sender *backup = context;
	int rc = reply_stream_write_block(backup->reply_stream, backup->files - 1, backup->offset,
	                                  bytes, size, err);
	backup->offset += size;
	return rc;
}

int control_handle_backup(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	struct progress progress = reply_stream_progress(&reply_stream);
	struct backup_sink sink = { begin_file, write_file,
		                    &(struct backup_sender){ &reply_stream } };
	reply_stream.write_timeout_ms = BACKUP_TIMEOUT_MS;
	int rc = reply_stream_open(&reply_stream, err);
	if (rc < 0)
		return rc;
	rc = jobs_backup(connection->service->jobs, &sink, &progress, err);
	if (rc < 0)
		return rc;
	rc = jobs_require_bucket(connection->service->jobs, err);
	if (rc > 0)
		rc = control_send_warning(
			connection,
			"some of the store's content is only in its bucket, and so "
			"not in the backup",
			err);
	return rc < 0 ? rc : control_set_result(json_object(), out_result, err);
}

int control_handle_confirm_restore(struct control_connection *connection, const json_t *request,
                                   json_t **out_result, struct error *err)
{
	return jobs_confirm_restore(connection->service->jobs, err)
	               ?: control_set_result(json_object(), out_result, err);
}

int control_handle_confirm_bucket(struct control_connection *connection, const json_t *request,
                                  json_t **out_result, struct error *err)
{
	return jobs_confirm_bucket(connection->service->jobs, err)
	               ?: control_set_result(json_object(), out_result, err);
}
