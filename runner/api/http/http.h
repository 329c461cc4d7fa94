/* http.h - the daemon's HTTP front end. It is off until it is told where to listen, and knows only
 * the routes that are registered with it.
 *
 * Ownership: http_new() hands you the front end, or NULL for no memory, and http_free() ends it;
 *            NULL is fine. It borrows the jobs and the settings.
 * Locking:   any thread may call, except those that serve HTTP requests. http_free() must run
 *            alone.
 */
#pragma once

#include "runner/api/http/route.h"
#include "runner/api/http/tickets.h"
#include "runner/service/jobs.h"
#include "runner/service/settings.h"

struct http;

/* A NULL field takes its value from the settings. With no address and no TLS, a running listener
 * stays as it is. */
struct http_listen_params {
	const char *address;
	const char *tls_cert, *tls_key; /* PEM text; both or neither. */
};

struct http_address {
	char url[300];
	bool is_exposed; /* Reachable beyond loopback, without TLS. */
	struct port_origin port_origin;
};

struct http *http_new(struct jobs *jobs, const struct settings *settings);

/* Registers an API's table of routes. The first matching row of the earliest table takes a request,
 * and its handler finds `context` in the call. Both are borrowed. Register before listening. */
void http_add_routes(struct http *http, const struct http_route *routes, void *context);

/* Registers the one route that takes every request whose Host names a job's port. */
void http_set_port_route(struct http *http, const struct http_route *route, void *context);

/* Call this once no job runs. Requests in progress have until the steady deadline. */
void http_free(struct http *http, int64_t deadline);

/* Starts to listen, or moves to another address, which ends the open connections. A failure changes
 * nothing. */
MUST_CHECK int http_listen(struct http *http, const struct http_listen_params *params,
                           struct http_address *out_address, struct error *err);

/* Starts to listen if the front end is off. If the default port is taken and the settings name no
 * address, it takes any free port. */
MUST_CHECK int http_ensure_listening(struct http *http, struct http_address *out_address,
                                     struct error *err);
void http_stop_listening(struct http *http);

/* Issues a ticket for /signin. */
MUST_CHECK int http_issue_ticket(struct http *http, const char *tenant, struct ticket *out_ticket,
                                 struct error *err);

/* Ends the requests in progress that use a key which has been revoked. */
void http_disconnect_key(struct http *http, const char *key_id);
