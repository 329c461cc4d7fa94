/* server.h - the control socket: who may connect, and a thread for each who does.
 *
 * Ownership: control_server_listen() hands you the server and control_server_close() ends it; NULL
 * is fine. Locking:   the main thread calls all of these.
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

/* From now on clients wait for us, and start no daemon of their own. Borrows its arguments. */
MUST_CHECK int control_server_listen(int store_fd, const char *store_path,
                                     const struct settings *settings, struct jobs *jobs,
                                     struct http *http, struct control_server **out_server,
                                     struct error *err);

/* Serves until such a signal comes or a client asks for the end. Then it ends the jobs, goes on
 * serving until all is committed or a client forces the stop, and returns when no request is at
 * work any more. */
void control_server_run(struct control_server *server);

/* Removes the socket, and tells those who asked for the end how it went: NULL for well. Their
 * connections end with the process. */
void control_server_close(struct control_server *server, const struct error *failure);
