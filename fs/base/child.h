/* child.h - one of our own programs, run for a task and spoken to over a socket.
 *
 * It has the socket as its stdin and stdout, and no other descriptor, variable or terminal.
 *
 * Ownership: child_start() hands you the process and child_end() ends it, as often as you like.
 * Locking:   one thread at a time for each child.
 */
#pragma once

#include <sys/types.h>

#include "fs/base/error.h"

/* A zeroed one is not running. */
struct child {
	pid_t pid;
	int socket;
};

/* `type` is the socket's, such as SOCK_STREAM. */
MUST_CHECK int child_start(const char *program, int type, struct child *out_child,
                           struct error *err);

/* For one that talks in parcels (see parcel.h), of which the first is empty or says why it can't
 * work. */
MUST_CHECK int child_start_with_handshake(const char *program, struct child *out_child,
                                          struct error *err);

/* Kills it unless it has ended, and reaps it. */
void child_end(struct child *child);

#define AUTO_CHILD CLEANUP(child_end)
