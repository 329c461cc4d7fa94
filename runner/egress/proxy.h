/* proxy.h - the parts that the proxy's main() starts.
 *
 * Ownership: the services, the connections and the acceptor last as long as the process, which must
 *            ignore SIGPIPE. A `network` or a `flow` is borrowed for the call.
 * Locking:   any thread may call.
 */
#pragma once

#include <sys/types.h>

#include "fs/base/error.h"
#include "runner/egress/dial.h"
#include "runner/egress/reporter.h"
#include "runner/egress/secrets.h"
#include "runner/egress/tls.h"
#include "runner/policy/network.h"

/* What every connection of the job uses. */
struct proxy_services {
	struct tls *tls;
	struct dialer *dialer;
	struct secrets *secrets;
	struct reporter *reporter;
};

/* connections.c: a job's connections, each served by a thread of its own until it ends. */

enum {
	CONNECTIONS_MAX = 512, /* at a time, each with two descriptors */
};

struct connections;

MUST_CHECK int connections_create(const struct proxy_services *services, struct network *network,
                                  struct connections **out_connections, struct error *err);

/* Takes ownership of the socket, and never waits for its client. `flow->host` is a name or an
 * address in any spelling, or NULL for a client that connected to the proxy itself and will name
 * its destination. A connection that can't be served is closed and reported. */
void connections_add(struct connections *connections, int socket, const struct network_flow *flow);

/* Once this returns, nothing more passes that `network` doesn't allow. */
void connections_set_network(struct connections *connections, struct network *network);

/* acceptor.c: the thread that receives connections and DNS queries from the sandbox. It is apart
 * from the main thread, so that the daemon's messages are read while a denial waits to be sent. */

struct acceptor;

/* `handoff` is the handoff socket of protocol.h. */
MUST_CHECK int acceptor_start(int handoff, struct connections *connections,
                              struct reporter *reporter, struct network *network,
                              struct acceptor **out_acceptor, struct error *err);

void acceptor_set_network(struct acceptor *acceptor, struct network *network);

/* confine.c: confines the proxy, which parses what a job and the whole network send it. */

/* Half of this limit is for the stacks of a job's 512 connections, of which little is ever
 * touched. */
#define PROXY_MEMORY_MAX (2048 * MIB)

/* Becomes the given user, if the process is root's. From here on the process can only start
 * threads, use the descriptors that it has or is sent, connect TCP and UDP sockets, and, to resolve
 * names, read files in /etc and beside the real resolv.conf. Call this before there is a second
 * thread, and leave by _exit(). */
MUST_CHECK int proxy_confine(uid_t user, gid_t group, struct error *err);
