/* upload.c - stores a request's body as a file of a running job. */
#include "runner/job/files/upload.h"

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/rest/internal.h"

struct put_request {
	struct http_call *call;
	struct upload *upload;
	uint64_t size;
};

/* A missing directory is a 400, since a 404 would say that there is no such job. */
static int map_path_error(struct http_call *call, int rc)
{
	if (rc == -ENOENT || rc == -ENOTDIR)
		http_call_set_status(call, 400);
	return rc;
}

static int put_write(void *context, const void *bytes, size_t size, struct error *err)
{
	struct put_request *put = context;
	put->size += size;
	return upload_write(put->upload, bytes, size, err);
}

static json_t *describe_unrecorded(const struct put_request *put)
{
	AUTO_BUFFER struct buffer path = { 0 };
	return json_pack("{s:n, s:s, s:s, s:I}", "artifact_id", "job_id", put->call->job.name,
	                 "path", text_as_utf8(&path, http_call_parameter(put->call, "path")),
	                 "size_bytes", (json_int_t)put->size);
}

/* Checks the connection first, since the key may have expired or been revoked while the last bytes
 * waited in the socket. */
static int put_finish(void *context, struct error *err)
{
	struct put_request *put = context;
	struct upload_result result = { 0 };
	int rc = http_call_poll(put->call, NULL, 0, 0, err)
	                 ?: upload_finish(put->upload, &result, err);
	if (rc < 0)
		return map_path_error(put->call, rc);
	return http_call_reply_json(put->call, result.replaced ? 200 : 201,
	                            result.record ?: describe_unrecorded(put), err);
}

static void put_close(void *context)
{
	AUTO_FREE struct put_request *put = context;
	upload_close(put->upload);
}

/* Ignoring one of these headers would replace a file that the client meant to keep. */
static int check_headers(const struct http_call *call, struct error *err)
{
	static const char *const refused[] = { "Content-Range", "If-Match", "If-None-Match" };
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (http_call_header(call, refused[i]))
			return error_msg(err, ENOTSUP,
			                 "%s: an upload always replaces the whole file",
			                 refused[i]);
	return 0;
}

int rest_put_file(struct http_call *call, struct error *err)
{
	struct upload_params params = { http_call_parameter(call, "path"),
		                        .waiter = http_call_waiter(call) };
	IGNORE_RESULT(
		count_parse(http_call_header(call, "Content-Length") ?: "0", &params.size, NULL));
	AUTO_FREE struct put_request *put = calloc(1, sizeof(*put));
	if (!put)
		return error_oom(err);
	put->call = call;
	int rc = check_headers(call, err)
	                 ?: upload_begin(call->jobs, &call->job, &params, &put->upload, err);
	if (rc < 0)
		return map_path_error(call, rc);
	http_call_read_body(
		call, &(struct http_body_sink){ TAKE(put), put_write, put_finish, put_close });
	return 0;
}
