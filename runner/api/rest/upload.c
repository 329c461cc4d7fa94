/* A request's body as a file of a job that runs. */
#include "runner/job/files/upload.h"

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/rest/internal.h"

struct put {
	struct http_call *call;
	struct upload *upload;
	uint64_t size;
};

/* A 404 would say that there is no such job. */
static int blame_path(struct http_call *call, int rc)
{
	if (rc == -ENOENT || rc == -ENOTDIR)
		http_call_set_status(call, 400);
	return rc;
}

static int put_write(void *context, const void *bytes, size_t size, struct error *err)
{
	struct put *put = context;
	put->size += size;
	return upload_write(put->upload, bytes, size, err);
}

static json_t *describe_unrecorded(const struct put *put)
{
	AUTO_BUFFER struct buffer path = { 0 };
	return json_pack("{s:n, s:s, s:s, s:I}", "artifact_id", "job_id", put->call->job.name,
	                 "path", text_as_utf8(&path, http_call_parameter(put->call, "path")),
	                 "size_bytes", (json_int_t)put->size);
}

/* The last bytes may have waited in the socket while the key died. */
static int put_finish(void *context, struct error *err)
{
	struct put *put = context;
	struct upload_result receipt = { 0 };
	int rc = http_call_poll(put->call, NULL, 0, 0, err)
	                 ?: upload_finish(put->upload, &receipt, err);
	if (rc < 0)
		return blame_path(put->call, rc);
	return http_call_reply_json(put->call, receipt.replaced ? 200 : 201,
	                            receipt.record ?: describe_unrecorded(put), err);
}

static void put_close(void *context)
{
	AUTO_FREE struct put *put = context;
	upload_close(put->upload);
}

/* To ignore one of these would replace a file that the client meant to keep. */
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
	struct upload_params order = { http_call_parameter(call, "path"),
		                       .waiter = http_call_waiter(call) };
	IGNORE_RESULT(
		count_parse(http_call_header(call, "Content-Length") ?: "0", &order.size, NULL));
	AUTO_FREE struct put *put = calloc(1, sizeof(*put));
	if (!put)
		return error_oom(err);
	put->call = call;
	int rc = check_headers(call, err)
	                 ?: upload_begin(call->jobs, &call->job, &order, &put->upload, err);
	if (rc < 0)
		return blame_path(call, rc);
	http_call_read_body(
		call, &(struct http_body_sink){ TAKE(put), put_write, put_finish, put_close });
	return 0;
}
