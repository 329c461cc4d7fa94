/* internal.h - what the parts of the listener share.
 *
 * 1. A handler runs only after router_find() and access_authorize() have passed its request.
 * 2. libmicrohttpd takes a reply before a request's body or after it, never in between. So a reply
 *    is kept in the visit until then.
 * 3. libmicrohttpd decodes nothing for us, since it would let %00 cut a name short.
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
	HTTP_IDLE_SECONDS = 60 /* in which a client neither sends nor takes a byte that is due */
};

/* What a listener's requests have in common. It doesn't change. */
struct http_server {
	struct jobs *jobs;
	const struct settings *settings;
	struct e2b *e2b;
	struct http_connections *connections;
	struct tickets *tickets;
	bool is_tls;
	uint16_t port;
	struct port_origin port_origin;
};

/* A call, with what its handler doesn't see. */
struct http_request_state {
	struct http_call call;
	const struct http_server *server;
	struct MHD_Connection *mhd_connection;
	struct http_connection *connection;
	const char *method; /* NULL until its head has come */
	const struct http_route *route;
	struct buffer parameters, query; /* of pairs_add() */

	struct buffer json;
	struct http_body_sink sink;
	uint64_t dropped; /* bytes of a body that nobody takes */

	struct buffer headers; /* of pairs_add() */
	unsigned status;
	struct MHD_Response *reply;
	struct http_body_source source;
	bool is_passthrough;

	char target[]; /* as it was sent */
};

#define REQUEST_STATE_OF(pointer) CONTAINER_OF(pointer, struct http_request_state, call)

/* Names and values, each with its NUL. A failure shows in the buffer. */
void pairs_add(struct buffer *pairs, const char *name, size_t name_size, const char *value);

#define PAIRS_EACH(name, pairs)                                                                    \
	for (const char *(name) = (pairs)->data; (name) && (name) < (pairs)->data + (pairs)->size; \
	     (name) = pair_value(pair_value(name)))

static inline const char *pair_value(const char *name)
{
	return name + strlen(name) + 1;
}

/* Sets the route, the parameters and the query. */
MUST_CHECK int router_find(struct http_request_state *request_state, const char *path,
                           struct error *err);

/* Sets the key and the job, if the route needs them. */
MUST_CHECK int access_authorize(struct http_request_state *request_state, struct error *err);

/* A key that was pasted, or read from a file, often brings white space along. To free. */
char *access_trim_key(const char *text);

/* The cookie that has a browser's key. */
struct http_cookie {
	char name[32];
	bool is_secure;
};

struct http_cookie access_cookie(const struct http_request_state *request_state);

/* For a change that a browser asks for by itself. */
MUST_CHECK int access_check_origin(struct http_request_state *request_state, struct error *err);

/* Makes the 401 of a failure of jobs_check_key(), and passes any other result on. */
int access_map_key_error(struct http_request_state *request_state, int rc);

/* For a route with BODY_JSON: checks its size so far, and makes the whole the call's body. */
MUST_CHECK int body_check_size(struct http_request_state *request_state, uint64_t size,
                               struct error *err);
MUST_CHECK int body_parse(struct http_request_state *request_state, struct error *err);

/* In the place of any other. It leaves none only for lack of memory. */
void reply_failure(struct http_request_state *request_state, const struct error *failure);
enum MHD_Result reply_send(struct http_request_state *request_state);
void reply_discard(struct http_request_state *request_state);

/* The time that a source or a sink has just taken isn't the client's idleness. */
void request_state_reset_timeout(struct http_request_state *request_state);

/* libmicrohttpd's callbacks, whose closure is the premises. */
void mhd_on_connection(void *server, struct MHD_Connection *connection, void **peer,
                       enum MHD_ConnectionNotificationCode code);
void *mhd_on_uri(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result mhd_on_request(void *server, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **context);
void mhd_on_completed(void *server, struct MHD_Connection *connection, void **context,
                      enum MHD_RequestTerminationCode code);

/* One socket on which HTTP is served.
 *
 * Ownership: listener_start() hands you the listener and listener_stop() ends it; NULL is fine. It
 *            borrows what the premises point to.
 * Locking:   one thread at a time.
 */

struct http_listener;

/* `base` has the jobs, the settings, the e2b and the tickets, and `order` an address. A
 * `predecessor` at the same address shares its socket, so no connection is refused meanwhile. */
MUST_CHECK int listener_start(const struct http_server *base,
                              const struct http_listen_params *order,
                              const struct http_listener *predecessor,
                              struct http_listener **out_listener, struct error *err);

/* Requests in progress have until a steady deadline. */
void listener_stop(struct http_listener *listener, int64_t deadline);

/* Whether it is what that order would start. */
bool listener_matches(const struct http_listener *listener, const struct http_listen_params *order);

const struct http_address *listener_address(const struct http_listener *listener);
struct http_connections *listener_connections(const struct http_listener *listener);
