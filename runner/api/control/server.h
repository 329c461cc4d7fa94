/* server.h - the control socket: who may connect, and a thread for each client.
 *
 * Ownership: control_server_listen() hands you the server and control_server_close() ends it; NULL
 *            is fine.
 * Locking:   only the main thread calls.
 */
#pragma once

#include <signal.h>

#include "runner/api/http/http.h"
#include "runner/service/jobs.h"
#include "runner/service/settings.h"

/* How long requests may go on once the jobs have ended. */
#define SHUTDOWN_GRACE_PERIOD (2 * SECOND)

struct control_server;

/* The signals that end control_server_run(). Every thread must have them blocked. */
void control_server_stop_signals(sigset_t *out_signals);

/* Opens the socket, after which clients wait for this daemon and start none of their own. Borrows
 * its arguments. */
MUST_CHECK int control_server_listen(int store_fd, const char *store_path,
                                     const struct settings *settings, struct jobs *jobs,
                                     struct http *http, struct control_server **out_server,
                                     struct error *err);

/* Serves until a stop signal comes or a client asks for a stop. Then ends the jobs, goes on serving
 * until all is committed or a client forces the stop, and returns once no request is in
 * progress. */
void control_server_run(struct control_server *server);

/* Removes the socket, and sends `failure`, or success for NULL, to the clients that asked for the
 * stop. Their connections end with the process. */
void control_server_close(struct control_server *server, const struct error *failure);
