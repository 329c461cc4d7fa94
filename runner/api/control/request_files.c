/* The requests about a file of a sandbox that runs, by its path in it. */
#include <fcntl.h>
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

#define AUTO_PLACE CLEANUP(place_free)

static void place_free(struct requested_path *place)
{
	free((char *)place->sandbox_path.path);
	free(place->block);
}

static int find_place(struct control_connection *connection, const json_t *request,
                      struct requested_path *place, struct error *err)
{
	place->sandbox_path =
		(struct sandbox_path){ connection->service->jobs, &place->job,
		                       wire_to_bytes(json_object_get(request, "path")),
		                       control_waiter(connection) };
	place->block = malloc(EXPORT_BLOCK_SIZE);
	if (!place->sandbox_path.path || place->sandbox_path.path[0] != '/')
		return error_malformed_request(err, "path");
	return place->block ? control_find_job(connection, request, &place->job, err)
	                    : error_oom(err);
}

/* Gives our end. */
static int open_input(struct control_connection *connection, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	fcntl(ours, F_SETFL, O_NONBLOCK);
	return wire_send(&connection->wire, json_pack("{s:[s]}", "streams", "stdin"),
	                 &(struct wire_fds){ { theirs }, 1 }, err)
	               ?: take_fd(&ours);
}

static int pass_in(struct control_connection *connection, struct requested_path *place,
                   struct upload *upload, uint64_t size, struct error *err)
{
	const struct waiter *waiter = &place->sandbox_path.waiter;
	AUTO_CLOSE int input = open_input(connection, err);
	int rc = input;
	while (rc >= 0 && size > 0) {
		ssize_t got = read(input, place->block, MIN(size, EXPORT_BLOCK_SIZE));
		if (got == 0)
			return error_msg(err, EPIPE, "the client sent only a part of the file");
		rc = got < 0 ? waiter->await(waiter->context, &(struct pollfd){ input, POLLIN }, 1,
		                             NEVER, err)
		             : upload_write(upload, place->block, (size_t)got, err);
		size -= (uint64_t)MAX(got, 0);
	}
	return MIN(rc, 0);
}

int control_handle_put(struct control_connection *connection, const json_t *request,
                       json_t **out_result, struct error *err)
{
	AUTO_PLACE struct requested_path place = { 0 };
	int rc = find_place(connection, request, &place, err);
	struct upload_params order = { place.sandbox_path.path, json_get_count(request, "size"),
		                       .allow_any_path = true,
		                       .waiter = place.sandbox_path.waiter };
	struct upload *upload = NULL;
	struct upload_result receipt = { 0 };
	rc = rc ?: upload_begin(place.sandbox_path.jobs, &place.job, &order, &upload, err);
	rc = rc ?: pass_in(connection, &place, upload, order.size, err);
	rc = rc ?: upload_finish(upload, &receipt, err);
	upload_close(upload);
	if (rc != 0)
		return rc;
	return control_set_result(
		json_pack("{s:b, s:o?}", "replaced", receipt.replaced, "record", receipt.record),
		out_result, err);
}

static int pass_out(struct control_connection *connection, struct requested_path *place,
                    struct file_reader *file_reader, struct error *err)
{
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	ssize_t got = 0;
	int rc = reply_stream_open(&reply_stream, err);
	while (rc == 0 &&
	       (got = file_reader_read(file_reader, place->block, EXPORT_BLOCK_SIZE, err)) > 0)
		rc = reply_stream_write(&reply_stream, place->block, (size_t)got, err);
	/* A reader that has left had all that it wanted. */
	return got < 0 ? (int)got : rc == -EPIPE ? 0 : rc;
}

int control_handle_fetch(struct control_connection *connection, const json_t *request,
                         json_t **out_result, struct error *err)
{
	AUTO_PLACE struct requested_path place = { 0 };
	struct file_reader *file_reader = NULL;
	uint64_t size = 0;
	int rc = find_place(connection, request, &place, err)
	                 ?: file_reader_open(&place.sandbox_path, &file_reader, &size, err);
	rc = rc
	             ?: file_reader_set_range(file_reader,
	                                      MIN(json_get_count(request, "offset"), size), size,
	                                      err);
	rc = rc ?: pass_out(connection, &place, file_reader, err);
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
	AUTO_PLACE struct requested_path place = { 0 };
	struct file_stat_visitor taker = { send_entry, connection };
	int rc = find_place(connection, request, &place, err)
	                 ?: sandbox_path_list(&place.sandbox_path, 1, taker, err);
	if (rc == -ENOTDIR)
		rc = sandbox_path_stat(&place.sandbox_path, taker, err);
	return rc ?: control_set_result(json_object(), out_result, err);
}
