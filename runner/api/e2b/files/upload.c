/* Writing one file, or the many of a form. Each is put in place once it is whole, and the reply
 * comes once all are durable. */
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
	TAG_NAME_MAX = 255 - sizeof(FILE_XATTR_PREFIX) + 1,
};

struct delivery {
	struct http_call *call;
	const struct e2b_user *user;
	const char *path; /* from the query; may be NULL */
	json_t *xattrs, *written;
	struct upload *upload; /* NULL until the first file */
};

/* The last bytes may have waited in the socket while the key died. */
static int end_file(struct delivery *delivery, struct error *err)
{
	if (!delivery->upload)
		return 0;
	int rc = http_call_poll(delivery->call, NULL, 0, 0, err)
	                 ?: upload_finish(delivery->upload, NULL, err);
	upload_close(TAKE(delivery->upload));
	return rc;
}

static int begin_file(struct delivery *delivery, const char *name, uint64_t size, struct error *err)
{
	struct http_call *call = delivery->call;
	AUTO_BUFFER struct buffer path = { 0 };
	if (!name || !*name)
		return error_msg(err, EINVAL, "path: is required");
	int rc = e2b_user_resolve_path(delivery->user, name, &path, err);
	if (rc < 0)
		return rc;
	json_t *metadata = json_object_size(delivery->xattrs) ? delivery->xattrs : NULL;
	if (json_array_append_new(delivery->written,
	                          json_pack("{s:o, s:o, s:s, s:O*}", "name",
	                                    text_to_json(basename(path.data)), "path",
	                                    text_to_json(path.data), "type", "file", "metadata",
	                                    metadata)) < 0)
		return error_oom(err);
	struct upload_params order = { path.data, size, .allow_any_path = true, .xattrs = metadata,
		                       .waiter = http_call_waiter(call) };
	return upload_begin(call->jobs, &call->job, &order, &delivery->upload, err);
}

/* A form's file name has these three escaped, and not the '%' itself. */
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
	struct delivery *delivery = context;
	size_t count = json_array_size(delivery->written);
	if (strcmp(field, "file") != 0)
		return error_msg(err, EINVAL, "each part of the form must be named 'file'");
	if (delivery->path && count > 0)
		return error_msg(err, EINVAL, "path: is for one file, and the form has more");
	if (count == FORM_FILES_MAX)
		return error_msg(err, E2BIG, "a form may have %d files", FORM_FILES_MAX);
	AUTO_BUFFER struct buffer name = { 0 };
	unescape_name(&name, filename ?: "");
	int rc = name.failed ? error_oom(err) : end_file(delivery, err);
	return rc ?: begin_file(delivery, delivery->path ?: name.data, 0, err);
}

static int write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
	return upload_write(((struct delivery *)context)->upload, bytes, size, err);
}

static int finish(void *context, struct error *err)
{
	struct delivery *delivery = context;
	struct http_call *call = delivery->call;
	if (json_array_size(delivery->written) == 0)
		return error_msg(err, EINVAL, "the form has no file");
	int rc = end_file(delivery, err) ?: uploads_commit(call->jobs, &call->job, err);
	return rc ?: http_call_reply_json(call, 200, json_incref(delivery->written), err);
}

static void close_delivery(void *context)
{
	struct delivery *delivery = context;
	upload_close(delivery->upload);
	json_decref(delivery->xattrs);
	json_decref(delivery->written);
	free(delivery);
}

static int check_tags(const json_t *xattrs, struct error *err)
{
	const char *key;
	const json_t *value;
	if (!xattrs)
		return error_msg(err, EINVAL, "X-Metadata: isn't UTF-8");
	json_object_foreach ((json_t *)xattrs, key, value)
		if (!*key || strlen(key) > TAG_NAME_MAX)
			return error_msg(err, EINVAL, "X-Metadata: a key may have 1 to %d bytes",
			                 TAG_NAME_MAX);
	return 0;
}

/* Closes the sink, as the decoders do. */
static int take_body(struct http_call *call, const struct http_body_sink *sink, struct error *err)
{
	struct delivery *delivery = sink->context;
	const char *type = http_call_header(call, "Content-Type") ?: RAW_TYPE;
	const char *coding = http_call_header(call, "Content-Encoding") ?: "identity";
	bool is_plain = strcasecmp(coding, "identity") == 0;
	if (text_starts_any_case(type, FORM_TYPE) && is_plain)
		return http_call_read_form(call, sink, open_part, err);
	bool is_raw = text_starts_any_case(type, RAW_TYPE);
	if (is_raw && strcasecmp(coding, "gzip") == 0)
		return http_call_read_gzip(call, sink, err)
		               ?: begin_file(delivery, delivery->path, 0, err);
	http_call_read_body(call, sink);
	if (!is_raw || !is_plain)
		return http_call_fail(call, 415, err,
		                      "send " FORM_TYPE ", or " RAW_TYPE ", which may be in gzip");
	uint64_t size = 0;
	IGNORE_RESULT(count_parse(http_call_header(call, "Content-Length") ?: "0", &size, NULL));
	return begin_file(delivery, delivery->path, size, err);
}

int e2b_upload(struct http_call *call, struct error *err)
{
	struct delivery *delivery = malloc(sizeof(*delivery));
	if (!delivery)
		return error_oom(err);
	const char *path = http_call_query(call, "path", 0);
	*delivery = (struct delivery){ call, .path = path && *path ? path : NULL,
		                       .xattrs = http_call_headers_with_prefix(call, "X-Metadata-"),
		                       .written = json_array() };
	int rc =
		e2b_user_from_call(call, &delivery->user, err) ?: check_tags(delivery->xattrs, err);
	if (rc == 0)
		return take_body(
			call,
			&(struct http_body_sink){ delivery, write_bytes, finish, close_delivery },
			err);
	close_delivery(delivery);
	return rc;
}
