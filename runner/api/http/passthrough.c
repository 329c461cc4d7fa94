#include "runner/api/http/passthrough.h"

#include <pthread.h>

#include "fs/base/cleanup.h"
#include "runner/api/http/internal.h"

/* From the reply to the end of the connection, which the listener has to wait for. */
struct takeover {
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

static void end_takeover(void *context)
{
	AUTO_FREE struct takeover *takeover = context;
	takeover->upgrade.close(takeover->upgrade.context);
	buffer_free(&takeover->early);
	if (takeover->handle)
		MHD_upgrade_action(takeover->handle, MHD_UPGRADE_ACTION_CLOSE);
	http_connections_end_upgrade(takeover->connections);
}

static void *run_takeover(void *argument)
{
	struct takeover *takeover = argument;
	pthread_setname_np(pthread_self(), "http-upgraded");
	takeover->upgrade.run(takeover->upgrade.context, &takeover->client);
	end_takeover(takeover);
	return NULL;
}

/* With TLS, the library goes on to use this thread for that. */
/* NOLINTNEXTLINE(readability-function-size): the parameters are the library's */
static void take_over(void *context, struct MHD_Connection *connection, void *unused,
                      const char *early, size_t early_size, MHD_socket socket,
                      struct MHD_UpgradeResponseHandle *handle)
{
	struct http_request_state *request_state = context;
	struct takeover *takeover = request_state->source.context;
	request_state->source = (struct http_body_source){ 0 };
	takeover->handle = handle;
	bool is_copied = buffer_append(&takeover->early, early ?: "", early_size);
	takeover->client =
		(struct http_upgraded_client){ socket,
		                               http_connection_socket(request_state->connection),
		                               buffer_text(&takeover->early), early_size };
	pthread_t thread;
	if (is_copied && pthread_create(&thread, NULL, run_takeover, takeover) == 0)
		pthread_detach(thread);
	else
		end_takeover(takeover);
}

int http_call_reply_upgrade(struct http_call *call, const struct http_upgrade *upgrade,
                            struct error *err)
{
	struct http_request_state *request_state = REQUEST_STATE_OF(call);
	struct takeover *takeover = malloc(sizeof(*takeover));
	int rc = takeover ? http_connection_begin_upgrade(request_state->connection, err)
	                  : error_oom(err);
	if (rc != 0) {
		free(takeover);
		upgrade->close(upgrade->context);
		return rc;
	}
	*takeover = (struct takeover){ *upgrade, request_state->server->connections };
	request_state->source = (struct http_body_source){ takeover, .close = end_takeover };
	request_state->status = MHD_HTTP_SWITCHING_PROTOCOLS;
	request_state->reply = MHD_create_response_for_upgrade(take_over, request_state);
	return request_state->reply ? 0 : error_oom(err);
}
