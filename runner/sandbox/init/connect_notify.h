/* connect_notify.h - init's part in a job's network: it hands the job's connections to the egress
 * proxy.
 *
 * The sandbox has only loopback. When a command connects a TCP socket to any other address, init
 * connects that socket to a listener of its own instead, and sends the accepted end to the proxy,
 * with where it was meant to go and whose it is (see handoff.h). Every other connect() goes on as
 * it was asked for. Nothing here has to be proof against a job that changes an argument after it
 * was read: the namespace has no way out, and the proxy judges each address.
 *
 * Ownership: all lasts as long as init.
 */
#pragma once

#include <poll.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include <jansson.h>
#include <sys/types.h>

enum {
	CONNECT_NOTIFY_POLLFDS = 3
};

struct connect_notify {
	int listener, resolver;
	int notifications; /* -1 until it has started */
	int proxy;         /* likewise, and again once the proxy has gone */
	bool congested;    /* the proxy is behind, so connections stay with the listener */
	char **binaries;   /* the policy's literal paths */
	struct buffer
		pending_connections; /* the connections that it has made, and not yet accepted */
};

/* Binds its two ports, which takes a capability. Both refuse all comers until it starts. */
MUST_CHECK int connect_notify_bind(struct connect_notify *connect_notify, struct error *err);

/* Once. Serves the processes that are forked from now on. It copies the descriptor. */
MUST_CHECK int connect_notify_start(struct connect_notify *connect_notify, int proxy,
                                    struct error *err);

static inline bool connect_notify_has_started(const struct connect_notify *connect_notify)
{
	return connect_notify->notifications >= 0;
}

/* What to poll() for, and then one round of work, which is short however much there is to do. */
void connect_notify_fill_pollfds(const struct connect_notify *connect_notify,
                                 struct pollfd waits[CONNECT_NOTIFY_POLLFDS]);
void connect_notify_serve(struct connect_notify *connect_notify, int proc,
                          const struct pollfd waits[CONNECT_NOTIFY_POLLFDS]);

/* Which programs a process of the sandbox runs and descends from, as init sees them. */

/* The process that a thread belongs to; 0 if it is gone. `proc` is the sandbox's /proc. */
pid_t ancestry_process(int proc, pid_t thread);

/* The `programs` of handoff.h, where `binaries` has the literal paths and may be
 * NULL. A process that isn't dumpable is left out. NULL for no memory. */
json_t *ancestry_programs(int proc, pid_t thread, char *const *binaries);
