#include "runner/api/control/server.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "runner/api/control/connection.h"
#include "runner/api/control/protocol.h"
#include "runner/service/maintenance.h"

/* The limit on connections. Further clients wait in the socket's queue. */
enum {
	/* For each job that limits.jobs allows: for its commands and followers. */
	CONNECTIONS_PER_JOB = 8,
	OTHER_CONNECTIONS = 512,
};
#define ACCEPT_PAUSE (20 * MILLISECOND)
#define RETRY_STOP_AFTER SECOND

struct control_server {
	struct control_context service;
	int store_fd, listener, signals;

	MUTEX(RANK_CONTROL_SERVER) lock; /* Guards the fields below. */
	pthread_cond_t client_left;
	struct list clients; /* The clients whose thread is running. */
	size_t client_count;
	bool is_forced; /* A client has forced the stop. */
	/* The clients whose thread is to be joined, or that wait for the stop. */
	struct list finished;
};

struct control_client {
	struct list link;
	struct control_server *server;
	pthread_t thread;
	bool joined;
	struct control_connection connection;
};

/* Lets control.group traverse the store's directory, which may be closed to all if it was made by
 * hand. The store's files keep their own modes. */
static int allow_traversal(const struct control_server *server, struct error *err)
{
	struct stat store;
	if (fstat(server->store_fd, &store) < 0 ||
	    fchmod(server->store_fd, (store.st_mode & ALLPERMS) | S_IXGRP | S_IXOTH) < 0)
		return error_set(err, errno, "let control.group reach the socket in '%s'",
		                 server->service.store_path);
	return 0;
}

static int bind_socket(struct control_server *server, struct error *err)
{
	struct sockaddr_un address = control_address(server->store_fd);
	gid_t group = server->service.settings->control_group;
	unlinkat(server->store_fd, CONTROL_SOCKET, 0);
	if (bind(server->listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fchmodat(server->store_fd, CONTROL_SOCKET, group == NO_GROUP ? 0600 : 0660, 0) < 0)
		return error_set(err, errno, "make '%s/" CONTROL_SOCKET "'",
		                 server->service.store_path);
	if (fchownat(server->store_fd, CONTROL_SOCKET, (uid_t)-1, group, AT_SYMLINK_NOFOLLOW) < 0)
		return error_set(
			err, errno,
			"give the socket to control.group, which the store's owner must be in");
	if (listen(server->listener, SOMAXCONN) < 0)
		return error_set(err, errno, "listen");
	return group == NO_GROUP ? 0 : allow_traversal(server, err);
}

void control_server_stop_signals(sigset_t *out_signals)
{
	sigemptyset(out_signals);
	sigaddset(out_signals, SIGTERM);
	sigaddset(out_signals, SIGINT);
	sigaddset(out_signals, SIGHUP);
}

int control_server_listen(int store_fd, const char *store_path, const struct settings *settings,
                          struct jobs *jobs, struct http *http, struct control_server **out_server,
                          struct error *err)
{
	struct control_server *server = calloc(1, sizeof(*server));
	if (!server)
		return error_oom(err);
	sigset_t signals;
	control_server_stop_signals(&signals);
	server->service =
		(struct control_context){ jobs,     http,         store_path,
		                          settings, clock_wall(), eventfd(0, EFD_CLOEXEC) };
	server->store_fd = store_fd;
	server->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	server->signals = signalfd(-1, &signals, SFD_CLOEXEC);
	list_init(&server->clients);
	list_init(&server->finished);
	int rc = server->service.closing_fd < 0 || server->listener < 0 || server->signals < 0
	                 ? error_set(err, errno, "make the control socket")
	                 : bind_socket(server, err);
	if (rc < 0) {
		control_server_close(server, NULL);
		return rc;
	}
	*out_server = server;
	return 0;
}

static void client_free(struct control_client *client)
{
	close_fd(&client->connection.wire.fd);
	wire_free(&client->connection.wire);
	free(client);
}

static void *serve_client(void *argument)
{
	struct control_client *client = argument;
	struct control_server *server = client->server;
	pthread_setname_np(pthread_self(), "client");
	control_connection_serve(&client->connection);
	if (!client->connection.wants_stop)
		shutdown(client->connection.wire.fd, SHUT_RDWR);

	HOLD(&server->lock);
	if (client->connection.wants_stop)
		kill(getpid(), SIGTERM);
	server->is_forced |= client->connection.is_forced;
	list_push(&server->finished, &client->link);
	server->client_count--;
	pthread_cond_signal(&server->client_left);
	return NULL;
}

static void join_finished(struct control_server *server)
{
	HOLD(&server->lock);
	LIST_EACH (link, &server->finished) {
		struct control_client *client = CONTAINER_OF(link, struct control_client, link);
		if (!client->joined)
			pthread_join(client->thread, NULL);
		client->joined = true;
		if (!client->connection.wants_stop) {
			list_remove(link);
			client_free(client);
		}
	}
}

/* Returns false if accepting should be tried again later. */
static bool accept_client(struct control_server *server)
{
	HOLD(&server->lock);
	if (server->client_count >=
	    MIN(server->service.settings->jobs, INT32_MAX) * CONNECTIONS_PER_JOB +
	            OTHER_CONNECTIONS)
		return false;
	AUTO_CLOSE int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
	AUTO_FREE struct control_client *client = fd < 0 ? NULL : calloc(1, sizeof(*client));
	if (!client)
		return errno == EAGAIN || errno == ECONNABORTED;
	client->server = server;
	client->connection =
		(struct control_connection){ .service = &server->service, .wire = { .fd = fd } };
	list_init(&client->link);
	if (pthread_create(&client->thread, NULL, serve_client, client) != 0)
		return false;
	take_fd(&fd);
	list_push(&server->clients, &TAKE(client)->link);
	server->client_count++;
	return true;
}

static void disconnect_clients(struct control_server *server)
{
	HOLD(&server->lock);
	int64_t deadline = clock_steady() + SHUTDOWN_GRACE_PERIOD;
	while (server->client_count > 0 &&
	       cond_wait_until(&server->client_left, &server->lock, deadline))
		;
	eventfd_write(server->service.closing_fd, 1);
	LIST_EACH (link, &server->clients)
		shutdown(CONTAINER_OF(link, struct control_client, link)->connection.wire.fd,
		         SHUT_RDWR);
	while (server->client_count > 0)
		cond_wait(&server->client_left, &server->lock);
}

/* Serves clients until a stop signal comes, or the steady deadline. */
static void serve_until(struct control_server *server, int64_t deadline)
{
	for (bool paused = false; clock_steady() < deadline;) {
		struct pollfd waits[] = { { server->signals, POLLIN },
			                  { paused ? -1 : server->listener, POLLIN } };
		poll(waits, ARRAY_SIZE(waits),
		     clock_poll_timeout(paused ? clock_steady() + ACCEPT_PAUSE : deadline));
		struct signalfd_siginfo received;
		if (waits[0].revents && read(server->signals, &received, sizeof(received)) > 0)
			return;
		paused = !accept_client(server);
		join_finished(server);
	}
}

/* Sends the failure to the clients that wait for the stop, unless one has forced it. Returns
 * whether the stop is postponed. */
static bool postpone_stop(struct control_server *server, const struct error *failure)
{
	HOLD(&server->lock);
	if (server->is_forced)
		return false;
	LIST_EACH (link, &server->finished) {
		struct control_connection *connection =
			&CONTAINER_OF(link, struct control_client, link)->connection;
		if (connection->wants_stop)
			control_send_result(connection, NULL, failure);
		connection->wants_stop = false;
	}
	return true;
}

static bool is_store_deleted(const struct control_server *server)
{
	return faccessat(server->store_fd, "jobs.db", F_OK, 0) < 0 && errno == ENOENT;
}

/* Changes that can't be committed exist only in memory, so the daemon stays. Its clients can still
 * read files, make room with `rm` and `gc`, or force the stop. A deleted store will never take a
 * commit, and has no socket through which to force the stop. */
static void wait_for_last_commit(struct control_server *server)
{
	struct error why, failure;
	for (bool is_first = true; jobs_flush(server->service.jobs, &why) < 0; is_first = false) {
		error_describe(&failure, why.code, false,
		               "the jobs have ended, but the daemon stays until it can store what "
		               "was written last: %.700s; " STOP_ADVICE,
		               why.text);
		if (is_store_deleted(server) || !postpone_stop(server, &failure))
			return;
		if (is_first)
			log_line("%s", failure.text);
		serve_until(server, clock_steady() + RETRY_STOP_AFTER);
	}
}

/* The socket stays open to the end: a client that comes meanwhile waits in its queue, is dropped
 * unanswered, and starts the next daemon. */
void control_server_run(struct control_server *server)
{
	serve_until(server, NEVER);
	jobs_end_all(server->service.jobs);
	wait_for_last_commit(server);
	jobs_stop(server->service.jobs);
	disconnect_clients(server);
	join_finished(server);
}

void control_server_close(struct control_server *server, const struct error *failure)
{
	if (!server)
		return;
	unlinkat(server->store_fd, CONTROL_SOCKET, 0);
	for (struct list *link; (link = list_pop(&server->finished));) {
		struct control_client *client = CONTAINER_OF(link, struct control_client, link);
		bool is_warned = failure && client->connection.is_forced;
		if (is_warned)
			IGNORE_RESULT(
				control_send_warning(&client->connection, failure->text, NULL));
		control_send_result(&client->connection, json_object(), is_warned ? NULL : failure);
		take_fd(&client->connection.wire.fd);
		client_free(client);
	}
	close_fd(&server->listener);
	close_fd(&server->signals);
	close_fd(&server->service.closing_fd);
	free(server);
}
