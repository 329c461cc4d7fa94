/* connections.h - a listener's open connections, and the thread that disconnects those that time
 * out.
 *
 * Disconnecting is shutdown() of the socket, which wakes the connection's thread wherever it waits.
 *
 * Ownership: http_connections_start() hands you the set, and http_connections_stop() ends it once
 *            it is empty; NULL is fine. A connection borrows its socket from http_connection_add()
 *            until http_connection_remove().
 * Locking:   any thread may call.
 */
#pragma once

#include "runner/api/http/call.h"

enum {
	HTTP_CONNECTIONS_MAX = 2048,
	/* Counts connections with a request in progress, so that other tenants are left some. */
	HTTP_CONNECTIONS_PER_TENANT_MAX = 1024,
};

/* How long a connection has, from its start or its last reply, to show a key or be answered. */
#define HTTP_AUTH_TIMEOUT (60 * SECOND)

struct http_connections;
struct http_connection;

MUST_CHECK int http_connections_start(struct http_connections **out_connections, struct error *err);
void http_connections_stop(struct http_connections *connections);

/* Returns NULL for no memory. */
struct http_connection *http_connection_add(struct http_connections *connections, int socket);
void http_connection_remove(struct http_connection *connection);
int http_connection_socket(const struct http_connection *connection);

/* Ties the connection to the key that `check` finds, until http_connection_end_request(). Fails as
 * `check` does, or with -EAGAIN if the tenant has too many requests in progress. */
MUST_CHECK int http_connection_authenticate(struct http_connection *connection, struct jobs *jobs,
                                            http_key_check_fn *check, const char *text,
                                            struct api_key *out_key, struct error *err);

/* Call it before the reply is sent, so that a client who has the reply finds it counted. */
void http_connection_count_reply(struct http_connection *connection, unsigned status);
void http_connection_end_request(struct http_connection *connection);

/* Marks a connection that leaves HTTP and may be silent from then on. Shutdown waits for the
 * matching http_connections_end_upgrade(). */
MUST_CHECK int http_connection_begin_upgrade(struct http_connection *connection, struct error *err);
void http_connections_end_upgrade(struct http_connections *connections);

struct http_stats http_connection_stats(struct http_connection *connection);

/* Disconnects every connection that uses a key which has been revoked. */
void http_connections_disconnect_key(struct http_connections *connections, const char *key_id);

/* Waits until no request is in progress or the steady deadline passes. Then disconnects every
 * connection, later ones too, and waits for the upgraded ones to end. */
void http_connections_shutdown(struct http_connections *connections, int64_t deadline);
