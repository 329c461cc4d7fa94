#include "runner/api/http/passthrough.h"

#include <pthread.h>

#include "fs/base/cleanup.h"
#include "runner/api/http/internal.h"

/* An upgraded connection, from the 101 until its end, which the listener has to wait for. */
struct upgraded_connection {
	struct http_upgrade upgrade;
	struct http_connections *connections;
	struct MHD_UpgradeResponseHandle *handle;
	struct http_upgraded_client client;
	struct buffer early;
};

static enum MHD_Result write_header(void *out, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
	buffer_printf(out, "%s: %s\r\n", name, value ?: "");
	return MHD_YES;
}

void http_call_write_head(const struct http_call *call, struct buffer *out)
{
	const struct http_request_state *request_state = REQUEST_STATE_OF(call);
	buffer_printf(out, "%s %s HTTP/1.1\r\n", request_state->method, request_state->target);
	MHD_get_connection_values(request_state->mhd_connection, MHD_HEADER_KIND, write_header,
	                          out);
	buffer_printf(out, "\r\n");
}

void http_call_set_passthrough(struct http_call *call)
{
	REQUEST_STATE_OF(call)->is_passthrough = true;
}

static void end_upgraded(void *context)
{
	AUTO_FREE struct upgraded_connection *upgraded = context;
	upgraded->upgrade.close(upgraded->upgrade.context);
	buffer_free(&upgraded->early);
	if (upgraded->handle)
		MHD_upgrade_action(upgraded->handle, MHD_UPGRADE_ACTION_CLOSE);
	http_connections_end_upgrade(upgraded->connections);
}

static void *run_upgraded(void *argument)
{
	struct upgraded_connection *upgraded = argument;
	pthread_setname_np(pthread_self(), "http-upgraded");
	upgraded->upgrade.run(upgraded->upgrade.context, &upgraded->client);
	end_upgraded(upgraded);
	return NULL;
}

/* Starts a thread for the connection, since with TLS libmicrohttpd needs the calling thread to
 * encrypt and decrypt. */
/* NOLINTNEXTLINE(readability-function-size): the parameters are the library's */
static void on_upgrade(void *context, struct MHD_Connection *connection, void *unused,
                       const char *early, size_t early_size, MHD_socket socket,
                       struct MHD_UpgradeResponseHandle *handle)
{
	struct http_request_state *request_state = context;
	struct upgraded_connection *upgraded = request_state->source.context;
	request_state->source = (struct http_body_source){ 0 };
	upgraded->handle = handle;
	bool is_copied = buffer_append(&upgraded->early, early ?: "", early_size);
	upgraded->client =
		(struct http_upgraded_client){ socket,
		                               http_connection_socket(request_state->connection),
		                               buffer_text(&upgraded->early), early_size };
	pthread_t thread;
	if (is_copied && pthread_create(&thread, NULL, run_upgraded, upgraded) == 0)
		pthread_detach(thread);
	else
		end_upgraded(upgraded);
}

int http_call_reply_upgrade(struct http_call *call, const struct http_upgrade *upgrade,
                            struct error *err)
{
	struct http_request_state *request_state = REQUEST_STATE_OF(call);
	struct upgraded_connection *upgraded = malloc(sizeof(*upgraded));
	int rc = upgraded ? http_connection_begin_upgrade(request_state->connection, err)
	                  : error_oom(err);
	if (rc != 0) {
		free(upgraded);
		upgrade->close(upgrade->context);
		return rc;
	}
	*upgraded = (struct upgraded_connection){ *upgrade, request_state->server->connections };
	request_state->source = (struct http_body_source){ upgraded, .close = end_upgraded };
	request_state->status = MHD_HTTP_SWITCHING_PROTOCOLS;
	request_state->reply = MHD_create_response_for_upgrade(on_upgrade, request_state);
	return request_state->reply ? 0 : error_oom(err);
}
