/* reply.c - making a call's reply, and what a failure looks like over HTTP. */
#include <stdarg.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/log.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/api/http/internal.h"

/* Each of these headers is sent unless the handler has set its own. */
static const char *const default_headers[][2] = {
	{ "X-Content-Type-Options", "nosniff" },
	{ "Cache-Control", "no-store" },
	{ "Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'" },
	/* For SameSite cookies, a page on another port of this host is the same site. */
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "Referrer-Policy", "same-origin" },
};

static const uint16_t status_of_errno[] = {
	[EINVAL] = 400,       [EBADMSG] = 400, [ERANGE] = 400,    [EILSEQ] = 400,
	[ENAMETOOLONG] = 400, [ELOOP] = 400,   [EISDIR] = 400,    [ENOTSUP] = 400,
	[EPIPE] = 400,        [EACCES] = 403,  [EPERM] = 403,     [ENOENT] = 404,
	[ENOTDIR] = 404,      [EEXIST] = 409,  [EBUSY] = 409,     [ESRCH] = 409,
	[EROFS] = 409,        [EFBIG] = 413,   [EDQUOT] = 413,    [E2BIG] = 413,
	[EMSGSIZE] = 413,     [EAGAIN] = 429,  [ESHUTDOWN] = 503, [ETIMEDOUT] = 504,
	[ENOSPC] = 507,
};

void http_call_set_status(struct http_call *call, unsigned status)
{
	REQUEST_STATE_OF(call)->status = status;
}

void http_call_set_header(struct http_call *call, const char *name, const char *format, ...)
{
	struct buffer *headers = &REQUEST_STATE_OF(call)->headers;
	AUTO_FREE char *value = NULL;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&value, format, arguments) < 0)
		headers->failed = true;
	else
		pairs_add(headers, name, strlen(name), value);
	va_end(arguments);
}

void reply_discard(struct http_request_state *request_state)
{
	if (request_state->reply)
		MHD_destroy_response(TAKE(request_state->reply));
	if (request_state->source.close)
		TAKE(request_state->source.close)(request_state->source.context);
}

static int set_reply(struct http_request_state *request_state, unsigned status, const char *type,
                     struct MHD_Response *reply, struct error *err)
{
	request_state->reply = reply;
	if (!reply || (type && !MHD_add_response_header(reply, "Content-Type", type)))
		return error_oom(err);
	request_state->status = status;
	return 0;
}

int http_call_reply_bytes(struct http_call *call, unsigned status, const char *type,
                          const void *bytes, size_t size, struct error *err)
{
	return set_reply(
		REQUEST_STATE_OF(call), status, type,
		MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY), err);
}

int http_call_reply_json(struct http_call *call, unsigned status, json_t *value, struct error *err)
{
	AUTO_JSON json_t *owned = value;
	AUTO_BUFFER struct buffer text = { 0 };
	if (!buffer_append_json(&text, owned, JSON_COMPACT | JSON_REAL_PRECISION(15)) ||
	    !buffer_append(&text, "\n", 1))
		return error_oom(err);
	return http_call_reply_bytes(call, status, "application/json", text.data, text.size, err);
}

static void log_failure(const struct http_request_state *request_state, const struct error *failure)
{
	log_line("%s %s%s%s: %s", request_state->method,
	         request_state->route ? request_state->route->pattern : "request",
	         *request_state->call.job.name ? " of " : "", request_state->call.job.name,
	         failure->text);
}

static ssize_t read_source(void *argument, uint64_t offset, char *bytes, size_t size)
{
	struct http_request_state *request_state = argument;
	const struct http_body_source *source = &request_state->source;
	struct error err;
	ssize_t count = source->read(source->context, bytes, MIN(size, source->block), &err);
	request_state_reset_timeout(request_state);
	if (count > 0)
		return count;
	if (count == 0 && source->size == HTTP_SIZE_UNKNOWN)
		return MHD_CONTENT_READER_END_OF_STREAM;
	if (count < 0 && count != -EPIPE)
		log_failure(request_state, &err);
	return MHD_CONTENT_READER_END_WITH_ERROR;
}

int http_call_reply_source(struct http_call *call, unsigned status, const char *type,
                           const struct http_body_source *source, struct error *err)
{
	_Static_assert(HTTP_SIZE_UNKNOWN == MHD_SIZE_UNKNOWN,
	               "a source's size is passed on as it is");
	struct http_request_state *request_state = REQUEST_STATE_OF(call);
	request_state->source = *source;
	size_t block = MAX(MIN(source->block, source->size), 1);
	struct MHD_Response *reply = MHD_create_response_from_callback(
		source->size, block, read_source, request_state, NULL);
	/* libmicrohttpd would send a last chunk even for a reply with no body. With this option it
	 * closes the connection instead. */
	bool has_no_body =
		call->is_head || status == MHD_HTTP_NOT_MODIFIED || status == MHD_HTTP_NO_CONTENT;
	if (reply && has_no_body && source->size == HTTP_SIZE_UNKNOWN)
		MHD_set_response_options(reply, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
	return set_reply(request_state, status, type, reply, err);
}

struct http_error http_call_map_error(struct http_call *call, const struct error *failure)
{
	struct http_request_state *request_state = REQUEST_STATE_OF(call);
	unsigned status = request_state->status >= MHD_HTTP_BAD_REQUEST ? request_state->status : 0;
	if (!status && (size_t)failure->code < ARRAY_SIZE(status_of_errno))
		status = status_of_errno[failure->code];
	if (!status)
		log_failure(request_state, failure);
	struct http_error mapped = { status ?: MHD_HTTP_INTERNAL_SERVER_ERROR, *failure };
	jobs_redact_store_path(call->jobs, &mapped.error);
	AUTO_BUFFER struct buffer text = { 0 };
	text_as_utf8(&text,
	             status ? mapped.error.text : "jobfs has failed; its daemon's log says why");

	/* Replacement characters may have made the text longer. Truncate it between characters. */
	size_t size = MIN(text.size, sizeof(mapped.error.text) - 1);
	while (size > 0 && (text.data[size] & 0xc0) == 0x80)
		size--;
	(void)snprintf(mapped.error.text, size + 1, "%s", buffer_text(&text));
	return mapped;
}

static int fail_with_detail(struct http_call *call, const struct error *failure)
{
	struct http_error mapped = http_call_map_error(call, failure);
	return http_call_reply_json(call, mapped.status,
	                            json_pack("{s:s}", "detail", mapped.error.text), NULL);
}

void reply_failure(struct http_request_state *request_state, const struct error *failure)
{
	const struct http_dialect *dialect =
		request_state->route ? request_state->route->dialect : NULL;
	reply_discard(request_state);
	if (request_state->is_passthrough)
		buffer_free(&request_state->headers);
	request_state->is_passthrough = false;
	if ((dialect ? dialect->fail : fail_with_detail)(&request_state->call, failure) < 0)
		reply_discard(request_state);
}

static bool add_headers(struct http_request_state *request_state)
{
	bool added = !request_state->headers.failed;
	PAIRS_EACH (name, &request_state->headers)
		added = added &&
		        MHD_add_response_header(request_state->reply, name, pair_value(name));
	for (size_t i = 0;
	     added && !request_state->is_passthrough && i < ARRAY_SIZE(default_headers); i++)
		added = MHD_get_response_header(request_state->reply, default_headers[i][0]) ||
		        MHD_add_response_header(request_state->reply, default_headers[i][0],
		                                default_headers[i][1]);
	return added;
}

enum MHD_Result reply_send(struct http_request_state *request_state)
{
	if (!request_state->reply || !add_headers(request_state))
		return MHD_NO;
	http_connection_count_reply(request_state->connection, request_state->status);
	return MHD_queue_response(request_state->mhd_connection, request_state->status,
	                          request_state->reply);
}
