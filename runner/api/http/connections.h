/* connections.h - a listener's open connections, and the thread that cuts off those whose time is
 * up.
 *
 * Cutting off is shutdown() of the socket, which wakes the connection's thread wherever it waits.
 *
 * Ownership: http_connections_start() hands you the set, and http_connections_stop() ends it once
 * it is empty; NULL is fine. A peer borrows its socket from http_connection_add() to
 * http_connection_remove(). Locking:   any thread may call.
 */
#pragma once

#include "runner/api/http/call.h"

enum {
	HTTP_CONNECTIONS_MAX = 2048,
	HTTP_CONNECTIONS_PER_TENANT_MAX =
		1024, /* in the middle of a request, so that others are left some */
};

/* From a connection's start, or its last reply, until it has shown a key or has been answered. */
#define HTTP_AUTH_TIMEOUT (60 * SECOND)

struct http_connections;
struct http_connection;

MUST_CHECK int http_connections_start(struct http_connections **out_connections, struct error *err);
void http_connections_stop(struct http_connections *connections);

/* NULL for no memory. */
struct http_connection *http_connection_add(struct http_connections *connections, int socket);
void http_connection_remove(struct http_connection *peer);
int http_connection_socket(const struct http_connection *peer);

/* Ties the connection to the key that `check` finds, until http_connection_end_request(). Fails as
 * that does, or with -EAGAIN if the tenant has too many. */
MUST_CHECK int http_connection_authenticate(struct http_connection *peer, struct jobs *jobs,
                                            http_key_check_fn *check, const char *text,
                                            struct api_key *out_key, struct error *err);

/* Its request is over. `status` is that of the reply, or 0 if there was none. */
void http_connection_end_request(struct http_connection *peer, unsigned status);

/* It leaves HTTP, and may be silent from now on. The set waits for http_connections_end_upgrade().
 */
MUST_CHECK int http_connection_begin_upgrade(struct http_connection *peer, struct error *err);
void http_connections_end_upgrade(struct http_connections *connections);

struct http_stats http_connection_stats(struct http_connection *peer);

/* Of a key that has been revoked. */
void http_connections_disconnect_key(struct http_connections *connections, const char *key_id);

/* Cuts off all, those that join later too, once none is in a request or at a steady deadline.
 * Then it waits for those that were upgraded. */
void http_connections_shutdown(struct http_connections *connections, int64_t deadline);
