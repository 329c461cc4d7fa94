/* connection.h - one connection of a job, and its permit: what the rules have allowed it to do.
 *
 * 1. No byte goes upstream without a permit that the rules have allowed.
 * 2. A permit is evaluated and recorded under the connection's lock, and so is a change of rules.
 *    So every later policy is applied to the permit, and if one denies it, the connection's sockets
 *    are shut down.
 *
 * Ownership: connection_create() makes a connection, and connection_destroy() frees it.
 * Locking:   only connection_reevaluate() may be called by another thread than the connection's
 *            own, which alone writes the fields, except where a comment says otherwise.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "runner/egress/proxy.h"
#include "runner/egress/request.h"

/* What all of a job's connections share. */
struct shared_state {
	const struct proxy_services *services;
	int64_t idle_timeout;     /* how long a connection may pass no byte */
	int64_t dial_timeout;     /* for the name, the connection and the handshake together */
	atomic_size_t held_bytes; /* of the bodies that are buffered for the rules */
};

enum permit {
	PERMIT_NONE,
	PERMIT_CONNECTION,  /* may stay connected between requests */
	PERMIT_UNINSPECTED, /* may pass bytes that no rule has seen */
	PERMIT_REQUEST,     /* may pass one request, its response and its WebSocket */
};

struct proxy_connection {
	struct list link; /* guarded by the lock in connections.c */
	struct shared_state *shared_state;
	char **programs; /* NULL if unknown */
	struct stream *client;
	const char *upstream_proxy_headers; /* see dial_params.out_upstream_proxy_headers */

	/* The connection's thread holds this to write the fields below, and other threads to read
	 * them. */
	MUTEX(RANK_EGRESS_CONNECTION) lock;
	struct destination destination; /* its host is "" until the client names one */
	struct stream *upstream;
	struct sockaddr_storage address; /* the upstream's, if the rules checked it */
	enum permit permit;
	const struct proxy_request *request;

	/* connection_reevaluate() changes these too, so every thread reads them under the lock. */
	struct network *network;
	bool revoked;
	struct network_verdict revocation;
};

/* Takes ownership of the socket, even on failure. */
MUST_CHECK int connection_create(struct shared_state *shared_state, struct network *network,
                                 int socket, const struct network_flow *flow,
                                 struct proxy_connection **out_connection, struct error *err);

/* Reports a denial first, if new rules revoked the permit. */
void connection_destroy(struct proxy_connection *connection);

/* Drops the permit, and closes the upstream if it leads to another destination. */
void connection_set_destination(struct proxy_connection *connection,
                                const struct destination *destination);

/* Asks the rules for a new permit, which replaces the old one. After a denial the permit is
 * PERMIT_NONE. `request` is given with PERMIT_REQUEST only, and is borrowed until the permit is
 * replaced. `out_handling` may be NULL. */
struct network_verdict connection_authorize(struct proxy_connection *connection, enum permit permit,
                                            const struct proxy_request *request,
                                            enum network_handling *out_handling);

/* Goes back to PERMIT_CONNECTION once a request is over. */
void connection_end_request(struct proxy_connection *connection);

/* Calls network_body_limit() with the current rules. */
size_t connection_body_limit(struct proxy_connection *connection,
                             const struct proxy_request *request);

/* Connects `upstream` to the destination. `for_requests` says that HTTP requests will be written to
 * it, and not arbitrary bytes. With -EACCES, `out_denial` has the verdict on the address. */
MUST_CHECK int connection_dial(struct proxy_connection *connection, bool for_requests,
                               struct network_verdict *out_denial, struct error *err);
void connection_close_upstream(struct proxy_connection *connection);

/* Gives the connection new rules. If they deny its permit, shuts its sockets down. */
void connection_reevaluate(struct proxy_connection *connection, struct network *network);

/* Makes a denial that comes from the proxy and not from a rule. `cause` is a static string, and
 * `rule` is the name of the policy's entry that applies, or NULL. */
struct network_verdict connection_make_denial(const char *rule, const char *cause,
                                              const char *reason);

/* Reports a denial or an audit verdict to the daemon. `request` may be NULL. */
void connection_report(const struct proxy_connection *connection,
                       const struct proxy_request *request, const struct network_verdict *verdict);

/* Reports that TLS with the client failed, at an endpoint that the entry `rule` grants. */
void connection_report_handshake(const struct proxy_connection *connection, const char *rule,
                                 const struct error *err);
