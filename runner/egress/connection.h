/* connection.h - one connection of a job, and the leave under which it runs.
 *
 * 1. No byte goes upstream but under a claim that the rules have allowed.
 * 2. A claim is judged and recorded under the connection's lock, and so is a change of rules. So
 *    each claim meets each later policy, and one that fails has its sockets shut down.
 *
 * Locking: all but connection_rejudge() is for the connection's own thread, which alone changes
 *          its fields, except for those marked.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/base/list.h"
#include "runner/egress/request.h"
#include "runner/egress/proxy.h"

/* The same for all of a job's connections. */
struct commons {
	const struct services *services;
	int64_t idle;             /* how long a connection may pass no byte */
	int64_t dial_patience;    /* for the name, the connection and the handshake together */
	atomic_size_t held_bytes; /* of bodies that were read for the rules */
};

enum claim {
	CLAIM_NOTHING,
	CLAIM_PLACE,   /* to stay connected, between requests */
	CLAIM_UNREAD,  /* to pass what no rule has seen */
	CLAIM_REQUEST, /* to pass one request, its response, and the WebSocket that may follow */
};

struct connection {
	struct list link; /* under the lock of connections.c */
	struct commons *commons;
	char **programs; /* NULL if unknown */
	struct stream *client;
	const char *forwarding; /* as in dial.h, of the upstream */

	pthread_mutex_t lock; /* for writing what follows, and for another thread's reading */
	struct place place;   /* its host is "" until the client has said */
	struct stream *upstream;
	struct sockaddr_storage address; /* the upstream's, where the rules had a say in it */
	enum claim claim;
	const struct request *request;

	/* Also changed by connection_rejudge(), so read under the lock. */
	struct network *network;
	bool revoked;
	struct network_verdict revocation;
};

/* Takes the socket, even when it fails. */
MUST_CHECK int connection_create(struct commons *commons, struct network *network, int socket,
                                 const struct network_flow *flow,
                                 struct connection **out_connection, struct error *err);

/* Reports it if new rules ended it. */
void connection_destroy(struct connection *connection);

/* Gives up the claim, and an upstream that is elsewhere. */
void connection_aim(struct connection *connection, const struct place *place);

/* Replaces the claim, with CLAIM_NOTHING if this one is denied. `request` is for CLAIM_REQUEST, and
 * is borrowed until the next claim. `out_handling` may be NULL. */
struct network_verdict connection_claim(struct connection *connection, enum claim claim,
                                        const struct request *request,
                                        enum network_handling *out_handling);

/* Once a request is over: goes back to CLAIM_PLACE. */
void connection_release(struct connection *connection);

/* As network_body_limit(). */
size_t connection_body_limit(struct connection *connection, const struct request *request);

/* Connects `upstream` to the place, for requests or for any bytes. -EACCES comes with the verdict
 * on its address. */
MUST_CHECK int connection_dial(struct connection *connection, bool for_requests,
                               struct network_verdict *out_denial, struct error *err);
void connection_hang_up(struct connection *connection);

void connection_rejudge(struct connection *connection, struct network *network);

/* A denial that is the proxy's own. `cause` is static, and `rule` is the entry at hand or NULL. */
struct network_verdict connection_denial(const char *rule, const char *cause, const char *reason);

/* Tells the daemon of a verdict other than "allow". `request` may be NULL. */
void connection_report(const struct connection *connection, const struct request *request,
                       const struct network_verdict *verdict);
