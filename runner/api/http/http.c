#include "runner/api/http/http.h"

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/http/internal.h"
#include "runner/service/settings.h"

struct http {
	struct http_server base;
	struct tickets tickets;
	MUTEX(RANK_HTTP_SERVER) lock; /* for the listener */
	struct http_listener *listener;
};

struct http *http_new(struct jobs *jobs, const struct settings *settings)
{
	struct http *http = calloc(1, sizeof(*http));
	if (!http)
		return NULL;
	http->base =
		(struct http_server){ jobs, settings, e2b_new(jobs), .tickets = &http->tickets };
	if (!http->base.e2b)
		free(TAKE(http));
	return http;
}

void http_free(struct http *http, int64_t deadline)
{
	if (!http)
		return;
	listener_stop(http->listener, deadline);
	e2b_free(http->base.e2b);
	free(http);
}

static int replace_listener(struct http *http, struct http_listen_params order, struct error *err)
{
	const struct settings *settings = http->base.settings;
	if (!order.address)
		order.address = settings->listen ?: DEFAULT_LISTEN;
	if (!order.tls_cert)
		order = (struct http_listen_params){ order.address, settings->tls_cert,
			                             settings->tls_key };
	if (http->listener && listener_matches(http->listener, &order))
		return 0;
	struct http_listener *next;
	int rc = listener_start(&http->base, &order, http->listener, &next, err);
	if (rc < 0)
		return rc;
	listener_stop(http->listener, 0);
	http->listener = next;
	return 0;
}

int http_listen(struct http *http, const struct http_listen_params *order,
                struct http_address *out_place, struct error *err)
{
	HOLD(&http->lock);
	bool stays = http->listener && !order->address && !order->tls_cert;
	int rc = stays ? 0 : replace_listener(http, *order, err);
	if (rc == 0)
		*out_place = *listener_address(http->listener);
	return rc;
}

int http_ensure_listening(struct http *http, struct http_address *out_place, struct error *err)
{
	HOLD(&http->lock);
	int rc = http->listener ? 0 : replace_listener(http, (struct http_listen_params){ 0 }, err);
	if (rc == -EADDRINUSE && !http->base.settings->listen)
		rc = replace_listener(http, (struct http_listen_params){ "0" }, err);
	if (rc == 0)
		*out_place = *listener_address(http->listener);
	return rc;
}

void http_stop_listening(struct http *http)
{
	HOLD(&http->lock);
	listener_stop(TAKE(http->listener), 0);
}

int http_issue_ticket(struct http *http, const char *tenant, struct ticket *out_ticket,
                      struct error *err)
{
	return tickets_issue(&http->tickets, tenant, out_ticket, err);
}

void http_disconnect_key(struct http *http, const char *key_id)
{
	HOLD(&http->lock);
	if (http->listener)
		http_connections_disconnect_key(listener_connections(http->listener), key_id);
}
