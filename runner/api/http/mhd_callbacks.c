/* mhd_callbacks.c - the stages of a request as libmicrohttpd reports them: its headers, its body,
 * and its end. */
#include "fs/base/cleanup.h"
#include "fs/base/units.h"
#include "runner/api/http/internal.h"

/* Most clients read no reply until they have sent their whole body, so up to this much of an
 * unwanted body is read and discarded. */
#define DISCARDED_BYTES_MAX (256 * MIB)

void mhd_on_connection(void *server, struct MHD_Connection *connection, void **socket_context,
                       enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		http_connection_remove(*socket_context);
		return;
	}
	*socket_context = http_connection_add(
		((struct http_server *)server)->connections,
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
}

void *mhd_on_uri(void *context, const char *target, struct MHD_Connection *connection)
{
	const struct http_server *server = context;
	struct http_connection *tracked =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;
	size_t size = strlen(target ?: "") + 1;
	struct http_request_state *request_state =
		tracked ? malloc(sizeof(*request_state) + size) : NULL;
	if (!request_state)
		return NULL;
	*request_state = (struct http_request_state){
		{ server->jobs, server->settings }, server, connection, tracked
	};
	memcpy(request_state->target, target ?: "", size);
	return request_state;
}

static void close_sink(struct http_request_state *request_state)
{
	if (request_state->sink.close)
		request_state->sink.close(request_state->sink.context);
	request_state->sink = (struct http_body_sink){ 0 };
}

static void fail(struct http_request_state *request_state, const struct error *failure)
{
	close_sink(request_state);
	reply_failure(request_state, failure);
}

/* Returns the Content-Length, or 0 for a chunked body. */
static uint64_t content_length(const struct http_request_state *request_state)
{
	uint64_t size = 0;
	const char *length = http_call_header(&request_state->call, "Content-Length");
	return length && count_parse(length, &size, NULL) < 0 ? UINT64_MAX : size;
}

static int prepare_for_body(struct http_request_state *request_state, struct error *err)
{
	enum http_body_kind kind = request_state->route->body;
	const struct http_dialect *dialect = request_state->route->dialect;
	const char *coding = http_call_header(&request_state->call, "Content-Encoding");
	if (kind == BODY_NONE)
		return 0;
	if (coding && !(dialect && dialect->accepts_content_encoding) &&
	    strcasecmp(coding, "identity") != 0)
		return http_call_fail(&request_state->call, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, err,
		                      "Content-Encoding: the body must be sent as it is");
	return kind == BODY_JSON
	               ? body_check_size(request_state, content_length(request_state), err)
	               : request_state->route->handle(&request_state->call, err);
}

static int begin_request(struct http_request_state *request_state, const char *path,
                         struct error *err)
{
	int rc = router_find(request_state, path, err);
	if (rc < 0)
		return rc;
	rc = access_authorize(request_state, err);
	return rc ?: prepare_for_body(request_state, err);
}

static enum MHD_Result on_headers(struct http_request_state *request_state, const char *path)
{
	struct error err;
	int rc = begin_request(request_state, path, &err);
	request_state_reset_timeout(request_state);
	if (rc == 0)
		return MHD_YES;
	fail(request_state, &err);
	bool skips_body = http_call_header(&request_state->call, "Expect") ||
	                  content_length(request_state) > DISCARDED_BYTES_MAX;
	return skips_body || !request_state->reply ? reply_send(request_state) : MHD_YES;
}

static int append_json(struct http_request_state *request_state, const char *bytes, size_t size,
                       struct error *err)
{
	int rc = body_check_size(request_state, request_state->json.size + size, err);
	return rc < 0 || buffer_append(&request_state->json, bytes, size) ? rc : error_oom(err);
}

static enum MHD_Result on_body_bytes(struct http_request_state *request_state, const char *bytes,
                                     size_t size)
{
	if (request_state->reply || request_state->route->body == BODY_NONE)
		return (request_state->discarded_bytes += size) <= DISCARDED_BYTES_MAX ? MHD_YES
		                                                                       : MHD_NO;
	struct error err;
	int rc = request_state->sink.write
	                 ? request_state->sink.write(request_state->sink.context, bytes, size, &err)
	                 : append_json(request_state, bytes, size, &err);
	request_state_reset_timeout(request_state);
	if (rc == 0)
		return MHD_YES;
	fail(request_state, &err);
	return request_state->reply ? MHD_YES : MHD_NO;
}

static int run_handler(struct http_request_state *request_state, struct error *err)
{
	if (request_state->sink.finish)
		return request_state->sink.finish(request_state->sink.context, err);
	int rc = request_state->route->body == BODY_JSON ? body_parse(request_state, err) : 0;
	return rc < 0 ? rc : request_state->route->handle(&request_state->call, err);
}

static enum MHD_Result on_body_end(struct http_request_state *request_state)
{
	struct error err;
	if (!request_state->reply && run_handler(request_state, &err) < 0)
		fail(request_state, &err);
	close_sink(request_state);
	return reply_send(request_state);
}

enum MHD_Result mhd_on_request(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **context)
{
	struct http_request_state *request_state = *context;
	if (!request_state)
		return MHD_NO;
	if (!request_state->method) {
		request_state->method = method;
		request_state->call.is_head = strcmp(method, "HEAD") == 0;
		return on_headers(request_state, path);
	}
	size_t taken = *size;
	*size = 0;
	return taken > 0 ? on_body_bytes(request_state, bytes, taken) : on_body_end(request_state);
}

void mhd_on_completed(void *server, struct MHD_Connection *connection, void **context,
                      enum MHD_RequestTerminationCode code)
{
	AUTO_FREE struct http_request_state *request_state = TAKE(*context);
	if (!request_state)
		return;
	close_sink(request_state);
	reply_discard(request_state);
	http_connection_end_request(request_state->connection);
	json_decref((json_t *)request_state->call.body);
	buffer_free(&request_state->parameters);
	buffer_free(&request_state->query);
	buffer_free(&request_state->json);
	buffer_free(&request_state->headers);
}
