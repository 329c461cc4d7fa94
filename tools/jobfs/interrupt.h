/* interrupt.h - letting a request clean up before SIGINT, SIGTERM or SIGHUP ends the process.
 *
 * The signal shuts the connection, so the request fails as any other would. A second one ends the
 * process at once. A signal that is ignored stays so.
 *
 * Locking: for a process with one thread.
 */
#pragma once

#include "fs/base/error.h"

/* Starts to catch the signals. Call it again with -1 before the socket is closed. */
void interrupt_watch(int socket);

/* -EINTR once a signal has come, for a loop that doesn't read the connection. */
MUST_CHECK int interrupt_check(struct error *err);

/* Ends the process by the signal that came, if one did. */
void interrupt_resume(void);
