/* server.h - the control socket: who may connect, and a thread for each who does.
 *
 * Ownership: server_listen() hands you the server and server_close() ends it; NULL is fine.
 * Locking:   the main thread calls all of these.
 */
#pragma once

#include <signal.h>

#include "runner/service/jobs.h"
#include "runner/api/http/http.h"
#include "runner/service/settings.h"

/* How long requests may go on once the jobs have ended. */
#define CLOSING_PATIENCE (2 * SECOND)

struct server;

/* The signals that end server_run(). Every thread must have them blocked. */
void server_stop_signals(sigset_t *out_signals);

/* From now on clients wait for us, and start no daemon of their own. Borrows its arguments. */
MUST_CHECK int server_listen(int store_fd, const char *store_path, const struct settings *settings,
                             struct jobs *jobs, struct http *http, struct server **out_server,
                             struct error *err);

/* Serves until such a signal comes or a client asks for the end. Then it ends the jobs, goes on
 * serving until all is committed or a client forces the stop, and returns when no request is at
 * work any more. */
void server_run(struct server *server);

/* Removes the socket, and tells those who asked for the end how it went: NULL for well. Their
 * connections end with the process. */
void server_close(struct server *server, const struct error *failure);
