/* internal.h - what the parts of the listener share.
 *
 * 1. A handler runs only after router_find() and access_authorize() have passed its request.
 * 2. libmicrohttpd accepts a reply before a request's body or after it, never in between. So the
 *    request's state keeps the reply until then.
 * 3. libmicrohttpd decodes no URL for us, since it would let %00 cut a name short.
 */
#pragma once

#include <microhttpd.h>
#include <string.h>

#include "fs/base/buffer.h"
#include "runner/api/http/connections.h"
#include "runner/api/http/http.h"
#include "runner/api/http/route.h"
#include "runner/api/http/tickets.h"

enum {
	/* How long a client may neither send nor receive a byte that is due. */
	HTTP_IDLE_SECONDS = 60,
	ROUTE_TABLES_MAX = 8,
};

/* Routes, with the context that they were registered with. */
struct route_table {
	const struct http_route *routes;
	void *context;
};

struct router {
	struct route_table tables[ROUTE_TABLES_MAX];
	size_t table_count;
	struct route_table port; /* A single row; see http_set_port_route(). */
};

/* What all requests of one listener share. It never changes. */
struct http_server {
	struct jobs *jobs;
	const struct settings *settings;
	const struct router *router;
	struct http_connections *connections;
	struct tickets *tickets;
	bool is_tls;
	uint16_t port;
	struct port_origin port_origin;
};

/* A call, with the parts that its handler doesn't see. */
struct http_request_state {
	struct http_call call;
	const struct http_server *server;
	struct MHD_Connection *mhd_connection;
	struct http_connection *connection;
	const char *method; /* NULL until the request's headers have arrived. */
	const struct http_route *route;
	struct buffer parameters, query; /* Filled by pairs_add(). */

	struct buffer json;
	struct http_body_sink sink;
	uint64_t discarded_bytes; /* Of a request body that nothing reads. */

	struct buffer headers; /* The reply's headers, filled by pairs_add(). */
	unsigned status;
	struct MHD_Response *reply;
	struct http_body_source source;
	bool is_passthrough;

	char target[]; /* The request's path and query, undecoded. */
};

#define REQUEST_STATE_OF(pointer) CONTAINER_OF(pointer, struct http_request_state, call)

/* Appends a name and a value, each with its NUL. A failure shows in the buffer. */
void pairs_add(struct buffer *pairs, const char *name, size_t name_size, const char *value);

#define PAIRS_EACH(name, pairs)                                                                    \
	for (const char *(name) = (pairs)->data; (name) && (name) < (pairs)->data + (pairs)->size; \
	     (name) = pair_value(pair_value(name)))

static inline const char *pair_value(const char *name)
{
	return name + strlen(name) + 1;
}

/* Sets the request's route, parameters and query. */
MUST_CHECK int router_find(struct http_request_state *request_state, const char *path,
                           struct error *err);

/* Sets the call's key and job, if the route needs them. */
MUST_CHECK int access_authorize(struct http_request_state *request_state, struct error *err);

/* Returns a copy of the key, to free, without the white space that pasting it or reading it from a
 * file often adds. */
char *access_trim_key(const char *text);

/* The cookie that holds a browser's key. */
struct http_cookie {
	char name[32];
	bool is_secure;
};

struct http_cookie access_cookie(const struct http_request_state *request_state);

/* Checks the Origin header of a changing request that a browser authenticates by itself. */
MUST_CHECK int access_check_origin(struct http_request_state *request_state, struct error *err);

/* Turns a failure of jobs_check_key() into a 401. Returns `rc` in every case. */
int access_map_key_error(struct http_request_state *request_state, int rc);

/* For a route with BODY_JSON. body_check_size() checks the size so far, and body_parse() makes the
 * complete text the call's body. */
MUST_CHECK int body_check_size(struct http_request_state *request_state, uint64_t size,
                               struct error *err);
MUST_CHECK int body_parse(struct http_request_state *request_state, struct error *err);

/* Replaces any reply with one for the failure. It leaves no reply only for lack of memory. */
void reply_failure(struct http_request_state *request_state, const struct error *failure);
enum MHD_Result reply_send(struct http_request_state *request_state);
void reply_discard(struct http_request_state *request_state);

/* Restarts the idle timeout, since the time spent in a source or a sink isn't the client's. */
void request_state_reset_timeout(struct http_request_state *request_state);

/* libmicrohttpd's callbacks (mhd_callbacks.c). Their closure is the struct http_server. */
void mhd_on_connection(void *server, struct MHD_Connection *connection, void **socket_context,
                       enum MHD_ConnectionNotificationCode code);
void *mhd_on_uri(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result mhd_on_request(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **context);
void mhd_on_completed(void *server, struct MHD_Connection *connection, void **context,
                      enum MHD_RequestTerminationCode code);

/* One socket on which HTTP is served (listener.c).
 *
 * Ownership: listener_start() hands you the listener and listener_stop() ends it; NULL is fine. It
 *            borrows what `base` points to.
 * Locking:   one thread at a time.
 */

struct http_listener;

/* `base` has the jobs, the settings, the router and the tickets, and `params` must have an address.
 * A `predecessor` at the same address shares its socket, so no connection is refused meanwhile. */
MUST_CHECK int listener_start(const struct http_server *base,
                              const struct http_listen_params *params,
                              const struct http_listener *predecessor,
                              struct http_listener **out_listener, struct error *err);

/* Requests in progress have until a steady deadline. */
void listener_stop(struct http_listener *listener, int64_t deadline);

/* Whether `params` would start the same listener. */
bool listener_matches(const struct http_listener *listener,
                      const struct http_listen_params *params);

const struct http_address *listener_address(const struct http_listener *listener);
struct http_connections *listener_connections(const struct http_listener *listener);
