/* child.h - one of our own programs, run as a child process and reached over a socket.
 *
 * The child has the socket as its stdin and stdout, and no other descriptor, environment variable
 * or terminal.
 *
 * Ownership: child_start() hands you the process and child_end() ends it, as often as you like.
 * Locking:   one thread at a time for each child.
 */
#pragma once

#include <sys/types.h>

#include "fs/base/error.h"

/* A zeroed child is not running. */
struct child {
	pid_t pid;
	int socket;
};

/* `type` is the socket type, such as SOCK_STREAM. */
MUST_CHECK int child_start(const char *program, int type, struct child *out_child,
                           struct error *err);

/* Starts a child that uses frames (see frame.h), and waits for its first frame: an empty one if the
 * child is ready, or else the reason why it can't work. */
MUST_CHECK int child_start_with_handshake(const char *program, struct child *out_child,
                                          struct error *err);

/* Kills the child unless it has exited, and reaps it. */
void child_end(struct child *child);

#define AUTO_CHILD CLEANUP(child_end)
