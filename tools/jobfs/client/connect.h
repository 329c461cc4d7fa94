/* connect.h - connects to a store's daemon, and starts the daemon if needed. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"

enum connect_mode {
	CONNECT_AUTOSTART,  /* makes the store and, unless it has a service, starts the daemon */
	CONNECT_IF_RUNNING, /* does neither */
	CONNECT_FOR_STOP,   /* does neither, unless a crash left something to clear; talks to any
	                       version */
};

/* `option` is the value of --store, or NULL. Returns 1 with a wire on which the daemon has greeted
 * us. Returns 0 if no daemon is running, which CONNECT_AUTOSTART never does. Close the wire with
 * connect_close(), which also accepts a wire whose fd is -1. */
MUST_CHECK int connect_to_daemon(const char *option, enum connect_mode mode, struct wire *out_wire,
                                 struct error *err);
void connect_close(struct wire *wire);

#define AUTO_DISCONNECT CLEANUP(connect_close)

/* spawn.c: starts jobfsd, as runner/api/control/protocol.h describes. */

/* Hands the store's locked directory to a new daemon, and waits until that serves or has failed.
 * Takes lock_fd. The child allocates between fork and exec, which glibc allows beside threads. */
MUST_CHECK int connect_spawn_daemon(const char *store_path, int lock_fd, struct error *err);
