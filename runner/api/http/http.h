/* http.h - the daemon's HTTP front end, which is off until it is told where to listen.
 *
 * Ownership: http_new() hands you the front end, or NULL for no memory, and http_free() ends it;
 *            NULL is fine. It borrows the jobs and the settings.
 * Locking:   any thread may call but its own; http_free() must run alone.
 */
#pragma once

#include "runner/api/http/tickets.h"
#include "runner/service/jobs.h"
#include "runner/service/settings.h"

struct http;

/* What is NULL is as in the settings. With no address and no TLS, a listener stays as it is. */
struct http_listen_params {
	const char *address;
	const char *tls_cert, *tls_key; /* as PEM; both or neither */
};

struct http_address {
	char url[300];
	bool is_exposed; /* beyond loopback, without TLS */
	struct port_origin port_origin;
};

struct http *http_new(struct jobs *jobs, const struct settings *settings);

/* Once no job runs. Requests in progress have until a steady deadline. */
void http_free(struct http *http, int64_t deadline);

/* Starts to listen, or moves there, which ends the open connections. A failure changes nothing. */
MUST_CHECK int http_listen(struct http *http, const struct http_listen_params *order,
                           struct http_address *out_place, struct error *err);

/* The same if it is off. Unless the settings name one, any free port does if the usual is taken. */
MUST_CHECK int http_ensure_listening(struct http *http, struct http_address *out_place,
                                     struct error *err);
void http_stop_listening(struct http *http);

/* For /signin. */
MUST_CHECK int http_issue_ticket(struct http *http, const char *tenant, struct ticket *out_ticket,
                                 struct error *err);

/* Ends what is in progress with a key that has been revoked. */
void http_disconnect_key(struct http *http, const char *key_id);
