/* proxy.h - what every connection of a job shares. All of it lasts as long as the process. */
#pragma once

#include "fs/base/error.h"
#include "runner/egress/dial.h"
#include "runner/egress/reporter.h"
#include "runner/egress/secrets.h"
#include "runner/egress/tls.h"
#include "runner/policy/network.h"
#include <sys/types.h>

struct proxy_services {
	struct tls *tls;
	struct dialer *dialer;
	struct secrets *secrets;
	struct reporter *reporter;
};

/* A job's connections, each served by a thread of its own until it ends.
 *
 * Ownership: they last as long as the process, which must ignore SIGPIPE, and so must the
 *            services. Other arguments are borrowed for the call.
 * Locking:   any thread may call.
 */

enum {
	CONNECTIONS_MAX = 512, /* at a time, each with two descriptors */
};

struct connections;

MUST_CHECK int connections_create(const struct proxy_services *services, struct network *network,
                                  struct connections **out_connections, struct error *err);

/* Takes the socket, and never waits for its client. `flow->host` is a name or an address in any
 * spelling, or NULL for a client that dialled the proxy itself and will say where it wants to go.
 * A connection that can't be served is closed and reported. */
void connections_add(struct connections *connections, int socket, const struct network_flow *flow);

/* Once this returns, nothing more passes that `network` doesn't allow. */
void connections_set_network(struct connections *connections, struct network *network);

/* The thread that takes what comes from the sandbox: connections and DNS queries.
 *
 * It is not the control loop's, so that the daemon is heard while a denial waits to be sent.
 *
 * Ownership: it lasts as long as the process, and so must its arguments but for the network.
 * Locking:   any thread may call.
 */

struct acceptor;

/* `handoff` is as in protocol.h. */
MUST_CHECK int acceptor_start(int handoff, struct connections *connections,
                              struct reporter *reporter, struct network *network,
                              struct acceptor **out_acceptor, struct error *err);

void acceptor_set_network(struct acceptor *acceptor, struct network *network);

/* Confining the proxy, which parses what a job and the whole network send it. */

/* Half of it is the stacks of a job's 512 connections, of which little is ever touched. */
#define PROXY_MEMORY_MAX (2048 * MIB)

/* Leaves root, if it is that, for the given user. From here on the process can start threads, use
 * the descriptors that it has or is sent, make TCP and UDP sockets that connect, and read files in
 * /etc and beside the real resolv.conf, to resolve names. Call it before there is a second thread,
 * and leave by _exit(). */
MUST_CHECK int proxy_confine(uid_t user, gid_t group, struct error *err);
