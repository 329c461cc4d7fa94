/* request_files.c - the requests about a running sandbox's files, by their paths in the sandbox. */
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/api/control/reply_stream.h"
#include "runner/job/files/sandbox_path.h"
#include "runner/job/files/upload.h"

struct requested_path {
	struct catalog_entry job;
	struct sandbox_path sandbox_path;
	char *block; /* EXPORT_BLOCK_SIZE bytes */
};

#define AUTO_REQUESTED_PATH CLEANUP(requested_path_free)

static void requested_path_free(struct requested_path *target)
{
	free((char *)target->sandbox_path.path);
	free(target->block);
}

static int read_requested_path(struct control_connection *connection, const json_t *request,
                               struct requested_path *target, struct error *err)
{
	target->sandbox_path =
		(struct sandbox_path){ connection->service->jobs, &target->job,
		                       wire_to_bytes(json_object_get(request, "path")),
		                       control_waiter(connection) };
	target->block = malloc(EXPORT_BLOCK_SIZE);
	if (!target->sandbox_path.path || target->sandbox_path.path[0] != '/')
		return error_malformed_request(err, "path");
	return target->block ? control_find_job(connection, request, &target->job, err)
	                     : error_oom(err);
}

static int receive_file(struct control_connection *connection, struct requested_path *target,
                        struct upload *upload, uint64_t size, struct error *err)
{
	const struct waiter *waiter = &target->sandbox_path.waiter;
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	int rc = reply_stream_open_input(&reply_stream, err);
	int input = reply_stream.pipe;
	while (rc >= 0 && size > 0) {
		ssize_t got = read(input, target->block, MIN(size, EXPORT_BLOCK_SIZE));
		if (got == 0)
			return error_msg(err, EPIPE, "the client sent only a part of the file");
		rc = got < 0 ? waiter->await(waiter->context, &(struct pollfd){ input, POLLIN }, 1,
		                             NEVER, err)
		             : upload_write(upload, target->block, (size_t)got, err);
		size -= (uint64_t)MAX(got, 0);
	}
	return MIN(rc, 0);
}

int control_handle_put(struct control_connection *connection, const json_t *request,
                       json_t **out_result, struct error *err)
{
	AUTO_REQUESTED_PATH struct requested_path target = { 0 };
	int rc = read_requested_path(connection, request, &target, err);
	if (rc < 0)
		return rc;
	struct upload_params params = { target.sandbox_path.path, json_get_count(request, "size"),
		                        .allow_any_path = true,
		                        .waiter = target.sandbox_path.waiter };
	struct upload *upload = NULL;
	struct upload_result result = { 0 };
	rc = upload_begin(target.sandbox_path.jobs, &target.job, &params, &upload, err);
	if (rc < 0)
		return rc;
	rc = receive_file(connection, &target, upload, params.size, err)
	             ?: upload_finish(upload, &result, err);
	upload_close(upload);
	if (rc != 0)
		return rc;
	return control_set_result(
		json_pack("{s:b, s:o?}", "replaced", result.replaced, "record", result.record),
		out_result, err);
}

static int send_file(struct control_connection *connection, struct requested_path *target,
                     struct file_reader *file_reader, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	ssize_t got = 0;
	int rc = reply_stream_open(&reply_stream, err);
	while (rc == 0 &&
	       (got = file_reader_read(file_reader, target->block, EXPORT_BLOCK_SIZE, err)) > 0)
		rc = reply_stream_write(&reply_stream, target->block, (size_t)got, err);
	if (got < 0)
		return (int)got;
	/* A client that closed the pipe had all that it wanted. */
	return rc == -EPIPE ? 0 : rc;
}

int control_handle_fetch(struct control_connection *connection, const json_t *request,
                         json_t **out_result, struct error *err)
{
	AUTO_REQUESTED_PATH struct requested_path target = { 0 };
	struct file_reader *file_reader = NULL;
	uint64_t size = 0;
	int rc = read_requested_path(connection, request, &target, err)
	                 ?: file_reader_open(&target.sandbox_path, &file_reader, &size, err);
	if (rc < 0)
		return rc;
	uint64_t start = MIN(json_get_count(request, "offset"), size);
	rc = file_reader_set_range(file_reader, start, size, err)
	             ?: send_file(connection, &target, file_reader, err);
	file_reader_close(file_reader);
	return rc ?: control_set_result(json_object(), out_result, err);
}

static int send_entry(void *connection, const struct file_stat *file, struct error *err)
{
	AUTO_JSON json_t *row =
		json_pack("{s:o, s:i, s:I, s:o*}", "path", wire_from_bytes(file->path), "mode",
	                  (int)file->mode, "size", (json_int_t)file->size, "target",
	                  file->target ? wire_from_bytes(file->target) : NULL);
	return control_send_row(connection, row, err);
}

int control_handle_list_files(struct control_connection *connection, const json_t *request,
                              json_t **out_result, struct error *err)
{
	AUTO_REQUESTED_PATH struct requested_path target = { 0 };
	struct file_stat_visitor visitor = { send_entry, connection };
	int rc = read_requested_path(connection, request, &target, err)
	                 ?: sandbox_path_list(&target.sandbox_path, 1, visitor, err);
	if (rc == -ENOTDIR)
		rc = sandbox_path_stat(&target.sandbox_path, visitor, err);
	return rc ?: control_set_result(json_object(), out_result, err);
}
