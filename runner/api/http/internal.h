/* internal.h - what the parts of the listener share.
 *
 * 1. A handler runs only after router_find() and access_admit() have passed its request.
 * 2. libmicrohttpd takes a reply before a request's body or after it, never in between. So a reply
 *    is kept in the visit until then.
 * 3. libmicrohttpd decodes nothing for us, since it would let %00 cut a name short.
 */
#pragma once

#include <microhttpd.h>
#include <string.h>

#include "fs/base/buffer.h"
#include "runner/api/http/connections.h"
#include "runner/api/http/route.h"
#include "runner/api/http/tickets.h"
#include "runner/api/http/http.h"

enum {
	IDLE_SECONDS = 60 /* in which a client neither sends nor takes a byte that is due */
};

/* What a listener's requests have in common. It doesn't change. */
struct premises {
	struct jobs *jobs;
	const struct settings *settings;
	struct e2b *e2b;
	struct peers *peers;
	struct tickets *tickets;
	bool is_tls;
	uint16_t port;
	struct port_origin port_origin;
};

/* A call, with what its handler doesn't see. */
struct visit {
	struct call call;
	const struct premises *premises;
	struct MHD_Connection *connection;
	struct peer *peer;
	const char *method; /* NULL until its head has come */
	const struct route *route;
	struct buffer parameters, query; /* of pairs_add() */

	struct buffer json;
	struct sink sink;
	uint64_t dropped; /* bytes of a body that nobody takes */

	struct buffer headers; /* of pairs_add() */
	unsigned status;
	struct MHD_Response *reply;
	struct source source;
	bool is_relayed;

	char target[]; /* as it was sent */
};

#define VISIT_OF(pointer) CONTAINER_OF(pointer, struct visit, call)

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
MUST_CHECK int router_find(struct visit *visit, const char *path, struct error *err);

/* Sets the key and the job, if the route needs them. */
MUST_CHECK int access_admit(struct visit *visit, struct error *err);

/* A key that was pasted, or read from a file, often brings white space along. To free. */
char *access_trim_key(const char *text);

/* The cookie that has a browser's key. */
struct cookie {
	char name[32];
	bool is_secure;
};

struct cookie access_cookie(const struct visit *visit);

/* For a change that a browser asks for by itself. */
MUST_CHECK int access_check_origin(struct visit *visit, struct error *err);

/* Makes the 401 of a failure of jobs_check_key(), and passes any other result on. */
int access_judge(struct visit *visit, int rc);

/* For a route with BODY_JSON: checks its size so far, and makes the whole the call's body. */
MUST_CHECK int body_expect(struct visit *visit, uint64_t size, struct error *err);
MUST_CHECK int body_parse(struct visit *visit, struct error *err);

/* In the place of any other. It leaves none only for lack of memory. */
void reply_failure(struct visit *visit, const struct error *failure);
enum MHD_Result reply_send(struct visit *visit);
void reply_drop(struct visit *visit);

/* The time that a source or a sink has just taken isn't the client's idleness. */
void visit_restart_clock(struct visit *visit);

/* libmicrohttpd's callbacks, whose closure is the premises. */
void intake_connection(void *premises, struct MHD_Connection *connection, void **peer,
                       enum MHD_ConnectionNotificationCode code);
void *intake_target(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result intake_request(void *premises, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *bytes,
                               size_t *size, void **context);
void intake_done(void *premises, struct MHD_Connection *connection, void **context,
                 enum MHD_RequestTerminationCode code);

/* One socket on which HTTP is served.
 *
 * Ownership: listener_start() hands you the listener and listener_stop() ends it; NULL is fine. It
 *            borrows what the premises point to.
 * Locking:   one thread at a time.
 */

struct listener;

/* `base` has the jobs, the settings, the e2b and the tickets, and `order` an address. A
 * `predecessor` at the same address shares its socket, so no connection is refused meanwhile. */
MUST_CHECK int listener_start(const struct premises *base, const struct http_order *order,
                              const struct listener *predecessor, struct listener **out_listener,
                              struct error *err);

/* Requests in progress have until a steady deadline. */
void listener_stop(struct listener *listener, int64_t deadline);

/* Whether it is what that order would start. */
bool listener_fulfils(const struct listener *listener, const struct http_order *order);

const struct http_place *listener_place(const struct listener *listener);
struct peers *listener_peers(const struct listener *listener);
