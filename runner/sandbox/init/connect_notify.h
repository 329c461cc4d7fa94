/* connect_notify.h - init's part in a job's network: it hands the job's connections to the egress
 * proxy.
 *
 * The sandbox has only loopback. When a command connects a TCP socket to any other address, init
 * connects that socket to a listener of its own instead, and sends the accepted end to the proxy,
 * with where it was meant to go and whose it is (see handoff.h). Every other connect() goes on as
 * it was asked for. Nothing here has to be safe against a job that changes an argument after it was
 * read: the namespace has no way out, and the proxy checks each address.
 *
 * Ownership: the state and its descriptors last as long as init.
 */
#pragma once

#include <jansson.h>
#include <poll.h>
#include <sys/types.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "runner/sandbox/init/seccomp_notify.h"

enum {
	CONNECT_NOTIFY_POLLFDS = 2
};

struct connect_notify {
	int listener, resolver;
	bool started;    /* by connect_notify_start() */
	int proxy;       /* -1 until then, and again once the proxy has gone */
	bool congested;  /* the proxy is behind, so connections stay with the listener */
	char **binaries; /* the policy's literal paths */
	/* The connections that init has made to `listener`, and not yet accepted. */
	struct buffer pending;
};

/* Binds the proxy's port and the DNS port, which takes a capability. Both refuse every client until
 * connect_notify_start(). */
MUST_CHECK int connect_notify_bind(struct connect_notify *connect_notify, struct error *err);

/* Call it once. It duplicates `proxy`. */
MUST_CHECK int connect_notify_start(struct connect_notify *connect_notify, int proxy,
                                    struct error *err);

/* The result for a job's connect(), to pass to seccomp_notify_answer(). */
int64_t connect_notify_answer(struct connect_notify *connect_notify, int proc,
                              const struct notified_call *call);

/* The first fills in what to poll() for. The second does one round of work, which is short however
 * much is waiting. */
void connect_notify_fill_pollfds(const struct connect_notify *connect_notify,
                                 struct pollfd waits[CONNECT_NOTIFY_POLLFDS]);
void connect_notify_serve(struct connect_notify *connect_notify,
                          const struct pollfd waits[CONNECT_NOTIFY_POLLFDS]);

/* ancestry.c - which programs a process of the sandbox runs and descends from. */

/* The process that a thread belongs to; 0 if it is gone. `proc` is the sandbox's /proc. */
pid_t ancestry_process(int proc, pid_t thread);

/* The `programs` of handoff.h, where `binaries` has the literal paths and may be
 * NULL. A process that isn't dumpable is left out. NULL for no memory. */
json_t *ancestry_programs(int proc, pid_t thread, char *const *binaries);
