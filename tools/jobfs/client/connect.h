/* connect.h - from the --store option to a connection with that store's daemon. */
#pragma once

#include "fs/base/wire.h"
#include "fs/base/error.h"

enum purpose {
	TO_USE,  /* makes the store and, unless it has a service, starts the daemon */
	TO_ASK,  /* does neither */
	TO_STOP, /* does neither, unless a crash left something to clear; talks to any version */
};

/* 1 with a wire on which the daemon has greeted us, or, but for TO_USE, 0 if none is running.
 * End the wire with reach_close(), which also takes one whose fd is -1. */
MUST_CHECK int reach_daemon(const char *option, enum purpose purpose, struct wire *out_wire,
                            struct error *err);
void reach_close(struct wire *wire);

#define AUTO_CONNECTION CLEANUP(reach_close)

/* Starting jobfsd, as protocol.h describes. */

/* Hands the store's locked directory to a new daemon, and waits until that serves or has failed.
 * Takes lock_fd. The child allocates between fork and exec, which glibc allows beside threads. */
MUST_CHECK int spawn_daemon(const char *store_path, int lock_fd, struct error *err);
