/* upload.c - writes one file, or the many files of a form. Each is put in place once it is
 * complete, and the reply comes once all are durable. */
#include "runner/job/files/upload.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/api/e2b/files/files.h"
#include "runner/api/http/call.h"

#define FORM_TYPE "multipart/form-data"
#define RAW_TYPE "application/octet-stream"

enum {
	FORM_FILES_MAX = 20000,
	METADATA_KEY_MAX = 255 - sizeof(FILE_XATTR_PREFIX) + 1,
};

struct e2b_upload_request {
	struct http_call *call;
	const struct e2b_user *user;
	const char *path; /* From the query; may be NULL. */
	json_t *xattrs, *written;
	struct upload *upload; /* NULL until the first file */
};

/* Checks the connection first, since the key may have expired or been revoked while the last bytes
 * waited in the socket. */
static int end_file(struct e2b_upload_request *request, struct error *err)
{
	if (!request->upload)
		return 0;
	int rc = http_call_poll(request->call, NULL, 0, 0, err)
	                 ?: upload_finish(request->upload, NULL, err);
	upload_close(TAKE(request->upload));
	return rc;
}

static int begin_file(struct e2b_upload_request *request, const char *name, uint64_t size,
                      struct error *err)
{
	struct http_call *call = request->call;
	AUTO_BUFFER struct buffer path = { 0 };
	if (!name || !*name)
		return error_msg(err, EINVAL, "path: is required");
	int rc = e2b_user_resolve_path(request->user, name, &path, err);
	if (rc < 0)
		return rc;
	json_t *metadata = json_object_size(request->xattrs) ? request->xattrs : NULL;
	if (json_array_append_new(request->written,
	                          json_pack("{s:o, s:o, s:s, s:O*}", "name",
	                                    text_to_json(basename(path.data)), "path",
	                                    text_to_json(path.data), "type", "file", "metadata",
	                                    metadata)) < 0)
		return error_oom(err);
	struct upload_params params = { path.data,
		                        size,
		                        .allow_any_path = true,
		                        .xattrs = metadata,
		                        .waiter = http_call_waiter(call),
		                        .user = request->user->account };
	return upload_begin(call->jobs, &call->job, &params, &request->upload, err);
}

/* A form's file name has these three characters escaped, but not '%' itself. */
static void unescape_name(struct buffer *out, const char *name)
{
	static const char *const escapes[][2] = { { "%22", "\"" },
		                                  { "%0A", "\n" },
		                                  { "%0D", "\r" } };
	while (*name) {
		size_t i = 0;
		while (i < ARRAY_SIZE(escapes) && strncmp(name, escapes[i][0], 3) != 0)
			i++;
		buffer_append(out, i < ARRAY_SIZE(escapes) ? escapes[i][1] : name, 1);
		name += i < ARRAY_SIZE(escapes) ? 3 : 1;
	}
}

static int open_part(void *context, const char *field, const char *filename, struct error *err)
{
	struct e2b_upload_request *request = context;
	size_t count = json_array_size(request->written);
	if (strcmp(field, "file") != 0)
		return error_msg(err, EINVAL, "each part of the form must be named 'file'");
	if (request->path && count > 0)
		return error_msg(err, EINVAL, "path: is for one file, and the form has more");
	if (count == FORM_FILES_MAX)
		return error_msg(err, E2BIG, "a form may have %d files", FORM_FILES_MAX);
	AUTO_BUFFER struct buffer name = { 0 };
	unescape_name(&name, filename ?: "");
	int rc = name.failed ? error_oom(err) : end_file(request, err);
	return rc ?: begin_file(request, request->path ?: name.data, 0, err);
}

static int write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
	return upload_write(((struct e2b_upload_request *)context)->upload, bytes, size, err);
}

static int finish(void *context, struct error *err)
{
	struct e2b_upload_request *request = context;
	struct http_call *call = request->call;
	if (json_array_size(request->written) == 0)
		return error_msg(err, EINVAL, "the form has no file");
	int rc = end_file(request, err) ?: uploads_commit(call->jobs, &call->job, err);
	return rc ?: http_call_reply_json(call, 200, json_incref(request->written), err);
}

static void close_request(void *context)
{
	struct e2b_upload_request *request = context;
	upload_close(request->upload);
	json_decref(request->xattrs);
	json_decref(request->written);
	free(request);
}

static int check_metadata(const json_t *xattrs, struct error *err)
{
	const char *key;
	const json_t *value;
	if (!xattrs)
		return error_msg(err, EINVAL, "X-Metadata: isn't UTF-8");
	json_object_foreach ((json_t *)xattrs, key, value)
		if (!*key || strlen(key) > METADATA_KEY_MAX)
			return error_msg(err, EINVAL, "X-Metadata: a key may have 1 to %d bytes",
			                 METADATA_KEY_MAX);
	return 0;
}

/* Chooses the body's decoder. The sink is closed after a failure too. */
static int read_body(struct http_call *call, const struct http_body_sink *sink, struct error *err)
{
	struct e2b_upload_request *request = sink->context;
	const char *type = http_call_header(call, "Content-Type") ?: RAW_TYPE;
	const char *coding = http_call_header(call, "Content-Encoding") ?: "identity";
	bool is_plain = strcasecmp(coding, "identity") == 0;
	if (text_starts_any_case(type, FORM_TYPE) && is_plain)
		return http_call_read_form(call, sink, open_part, err);
	bool is_raw = text_starts_any_case(type, RAW_TYPE);
	if (is_raw && strcasecmp(coding, "gzip") == 0)
		return http_call_read_gzip(call, sink, err)
		               ?: begin_file(request, request->path, 0, err);
	http_call_read_body(call, sink);
	if (!is_raw || !is_plain)
		return http_call_fail(call, 415, err,
		                      "send " FORM_TYPE ", or " RAW_TYPE ", which may be in gzip");
	uint64_t size = 0;
	IGNORE_RESULT(count_parse(http_call_header(call, "Content-Length") ?: "0", &size, NULL));
	return begin_file(request, request->path, size, err);
}

int e2b_upload(struct http_call *call, struct error *err)
{
	struct e2b_upload_request *request = malloc(sizeof(*request));
	if (!request)
		return error_oom(err);
	const char *path = http_call_query(call, "path", 0);
	*request = (struct e2b_upload_request){ call, .path = path && *path ? path : NULL,
		                                .xattrs = http_call_headers_with_prefix(
							call, "X-Metadata-"),
		                                .written = json_array() };
	int rc = e2b_user_from_call(call, &request->user, err)
	                 ?: check_metadata(request->xattrs, err);
	if (rc == 0)
		return read_body(
			call,
			&(struct http_body_sink){ request, write_bytes, finish, close_request },
			err);
	close_request(request);
	return rc;
}
