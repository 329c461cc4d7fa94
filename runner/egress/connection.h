/* connection.h - one connection of a job, and the leave under which it runs.
 *
 * 1. No byte goes upstream but under a claim that the rules have allowed.
 * 2. A claim is judged and recorded under the connection's lock, and so is a change of rules. So
 *    each claim meets each later policy, and one that fails has its sockets shut down.
 *
 * Locking: all but connection_reevaluate() is for the connection's own thread, which alone changes
 *          its fields, except for those marked.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "runner/egress/proxy.h"
#include "runner/egress/request.h"

/* The same for all of a job's connections. */
struct shared_state {
	const struct proxy_services *services;
	int64_t idle_timeout;     /* how long a connection may pass no byte */
	int64_t dial_timeout;     /* for the name, the connection and the handshake together */
	atomic_size_t held_bytes; /* of bodies that were read for the rules */
};

enum permit {
	PERMIT_NONE,
	PERMIT_CONNECTION,  /* to stay connected, between requests */
	PERMIT_UNINSPECTED, /* to pass what no rule has seen */
	PERMIT_REQUEST, /* to pass one request, its response, and the WebSocket that may follow */
};

struct proxy_connection {
	struct list link; /* under the lock of connections.c */
	struct shared_state *shared_state;
	char **programs; /* NULL if unknown */
	struct stream *client;
	const char *upstream_proxy_headers; /* as in dial.h, of the upstream */

	MUTEX(RANK_EGRESS_CONNECTION)
	lock; /* for writing what follows, and for another thread's reading */
	struct destination destination; /* its host is "" until the client has said */
	struct stream *upstream;
	struct sockaddr_storage address; /* the upstream's, where the rules had a say in it */
	enum permit permit;
	const struct proxy_request *request;

	/* Also changed by connection_reevaluate(), so read under the lock. */
	struct network *network;
	bool revoked;
	struct network_verdict revocation;
};

/* Takes the socket, even when it fails. */
MUST_CHECK int connection_create(struct shared_state *shared_state, struct network *network,
                                 int socket, const struct network_flow *flow,
                                 struct proxy_connection **out_connection, struct error *err);

/* Reports it if new rules ended it. */
void connection_destroy(struct proxy_connection *connection);

/* Gives up the claim, and an upstream that is elsewhere. */
void connection_set_destination(struct proxy_connection *connection,
                                const struct destination *destination);

/* Replaces the claim, with PERMIT_NONE if this one is denied. `request` is for PERMIT_REQUEST, and
 * is borrowed until the next claim. `out_handling` may be NULL. */
struct network_verdict connection_authorize(struct proxy_connection *connection, enum permit permit,
                                            const struct proxy_request *request,
                                            enum network_handling *out_handling);

/* Once a request is over: goes back to PERMIT_CONNECTION. */
void connection_end_request(struct proxy_connection *connection);

/* As network_body_limit(). */
size_t connection_body_limit(struct proxy_connection *connection,
                             const struct proxy_request *request);

/* Connects `upstream` to the place, for requests or for any bytes. -EACCES comes with the verdict
 * on its address. */
MUST_CHECK int connection_dial(struct proxy_connection *connection, bool for_requests,
                               struct network_verdict *out_denial, struct error *err);
void connection_close_upstream(struct proxy_connection *connection);

void connection_reevaluate(struct proxy_connection *connection, struct network *network);

/* A denial that is the proxy's own. `cause` is static, and `rule` is the entry at hand or NULL. */
struct network_verdict connection_make_denial(const char *rule, const char *cause,
                                              const char *reason);

/* Tells the daemon of a verdict other than "allow". `request` may be NULL. */
void connection_report(const struct proxy_connection *connection,
                       const struct proxy_request *request, const struct network_verdict *verdict);
