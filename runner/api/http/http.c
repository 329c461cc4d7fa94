#include "runner/api/http/http.h"

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "runner/api/http/internal.h"
#include "runner/service/settings.h"

struct http {
	struct http_server base;
	struct router router;
	struct tickets tickets;
	MUTEX(RANK_HTTP_SERVER) lock; /* Guards `listener`. */
	struct http_listener *listener;
};

struct http *http_new(struct jobs *jobs, const struct settings *settings)
{
	struct http *http = calloc(1, sizeof(*http));
	if (!http)
		return NULL;
	http->base =
		(struct http_server){ jobs, settings, &http->router, .tickets = &http->tickets };
	http_add_routes(http, session_routes, NULL);
	return http;
}

void http_add_routes(struct http *http, const struct http_route *routes, void *context)
{
	struct router *router = &http->router;
	assert(!http->listener && router->table_count < ROUTE_TABLES_MAX);
	router->tables[router->table_count++] = (struct route_table){ routes, context };
}

void http_set_port_route(struct http *http, const struct http_route *route, void *context)
{
	assert(!http->listener);
	http->router.port = (struct route_table){ route, context };
}

void http_free(struct http *http, int64_t deadline)
{
	if (!http)
		return;
	listener_stop(http->listener, deadline);
	free(http);
}

static int replace_listener(struct http *http, struct http_listen_params params, struct error *err)
{
	const struct settings *settings = http->base.settings;
	if (!params.address)
		params.address = settings->listen ?: DEFAULT_LISTEN;
	if (!params.tls_cert)
		params = (struct http_listen_params){ params.address, settings->tls_cert,
			                              settings->tls_key };
	if (http->listener && listener_matches(http->listener, &params))
		return 0;
	struct http_listener *next;
	int rc = listener_start(&http->base, &params, http->listener, &next, err);
	if (rc < 0)
		return rc;
	listener_stop(http->listener, 0);
	http->listener = next;
	return 0;
}

int http_listen(struct http *http, const struct http_listen_params *params,
                struct http_address *out_address, struct error *err)
{
	HOLD(&http->lock);
	bool keeps_listener = http->listener && !params->address && !params->tls_cert;
	int rc = keeps_listener ? 0 : replace_listener(http, *params, err);
	if (rc == 0)
		*out_address = *listener_address(http->listener);
	return rc;
}

int http_ensure_listening(struct http *http, struct http_address *out_address, struct error *err)
{
	HOLD(&http->lock);
	int rc = http->listener ? 0 : replace_listener(http, (struct http_listen_params){ 0 }, err);
	if (rc == -EADDRINUSE && !http->base.settings->listen)
		rc = replace_listener(http, (struct http_listen_params){ "0" }, err);
	if (rc == 0)
		*out_address = *listener_address(http->listener);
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
