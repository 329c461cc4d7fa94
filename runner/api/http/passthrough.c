#include "runner/api/http/passthrough.h"

#include <pthread.h>

#include "fs/base/cleanup.h"
#include "runner/api/http/internal.h"

/* From the reply to the end of the connection, which the listener has to wait for. */
struct takeover {
	struct upgrade upgrade;
	struct peers *peers;
	struct MHD_UpgradeResponseHandle *handle;
	struct upgraded client;
	struct buffer early;
};

static enum MHD_Result write_header(void *out, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
	buffer_printf(out, "%s: %s\r\n", name, value ?: "");
	return MHD_YES;
}

void call_write_head(const struct call *call, struct buffer *out)
{
	const struct visit *visit = VISIT_OF(call);
	buffer_printf(out, "%s %s HTTP/1.1\r\n", visit->method, visit->target);
	MHD_get_connection_values(visit->connection, MHD_HEADER_KIND, write_header, out);
	buffer_printf(out, "\r\n");
}

void call_relay_reply(struct call *call)
{
	VISIT_OF(call)->is_relayed = true;
}

static void end_takeover(void *context)
{
	AUTO_FREE struct takeover *takeover = context;
	takeover->upgrade.close(takeover->upgrade.context);
	buffer_free(&takeover->early);
	if (takeover->handle)
		MHD_upgrade_action(takeover->handle, MHD_UPGRADE_ACTION_CLOSE);
	peers_end_upgrade(takeover->peers);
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
	struct visit *visit = context;
	struct takeover *takeover = visit->source.context;
	visit->source = (struct source){ 0 };
	takeover->handle = handle;
	bool is_copied = buffer_append(&takeover->early, early ?: "", early_size);
	takeover->client = (struct upgraded){ socket, peer_socket(visit->peer),
		                              buffer_text(&takeover->early), early_size };
	pthread_t thread;
	if (is_copied && pthread_create(&thread, NULL, run_takeover, takeover) == 0)
		pthread_detach(thread);
	else
		end_takeover(takeover);
}

int call_reply_upgrade(struct call *call, const struct upgrade *upgrade, struct error *err)
{
	struct visit *visit = VISIT_OF(call);
	struct takeover *takeover = malloc(sizeof(*takeover));
	int rc = takeover ? peer_begin_upgrade(visit->peer, err) : error_oom(err);
	if (rc != 0) {
		free(takeover);
		upgrade->close(upgrade->context);
		return rc;
	}
	*takeover = (struct takeover){ *upgrade, visit->premises->peers };
	visit->source = (struct source){ takeover, .close = end_takeover };
	visit->status = MHD_HTTP_SWITCHING_PROTOCOLS;
	visit->reply = MHD_create_response_for_upgrade(take_over, visit);
	return visit->reply ? 0 : error_oom(err);
}
