/* reach.h - from the --store option to a connection with that store's daemon. */
#pragma once

#include "fs/base/wire.h"

enum purpose {
	TO_USE,  /* makes the store and starts the daemon, where they are missing */
	TO_STOP, /* does neither, unless a crash left something to clear; talks to any version */
};

/* A path as the daemon needs it, whose working directory is not ours. The caller frees it. */
MUST_CHECK int reach_absolute_path(const char *path, char **out_path, struct error *err);

/* The store's absolute path, which needn't exist. `option` may be NULL. The caller frees it. */
MUST_CHECK int reach_store_path(const char *option, char **out_path, struct error *err);

/* 1 with a wire on which the daemon has greeted us, or, only for TO_STOP, 0 if none is running.
 * End the wire with reach_close(), which also takes one whose fd is -1. */
MUST_CHECK int reach_daemon(const char *option, enum purpose purpose, struct wire *out_wire,
                            struct error *err);
void reach_close(struct wire *wire);

#define AUTO_CONNECTION CLEANUP(reach_close)
