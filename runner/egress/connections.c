/* connections.c - the list of a job's open connections, each of which has a thread. */
#include "runner/egress/proxy.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "runner/egress/internal.h"

/* Room for the rules to parse a nested body, and for a half_relay's read buffer. Little of it is
 * ever touched. */
#define THREAD_STACK (2 * MIB)
#define IDLE_TIMEOUT (SECOND * 15 * 60) /* more than a model takes to think */
#define DIAL_TIMEOUT (30 * SECOND)

struct connections {
	struct shared_state shared_state;
	pthread_attr_t thread_attributes;

	MUTEX(RANK_EGRESS_CONNECTIONS) lock; /* guards the fields below */
	struct network *network;
	struct list open;
	size_t count;
};

int connections_create(const struct proxy_services *services, struct network *network,
                       struct connections **out_connections, struct error *err)
{
	struct connections *connections = malloc(sizeof *connections);
	if (!connections)
		return error_oom(err);
	*connections = (struct connections){
		.shared_state = { .services = services,
		                  .idle_timeout = IDLE_TIMEOUT,
		                  .dial_timeout = DIAL_TIMEOUT },
		.network = network_ref(network),
	};
	list_init(&connections->open);
	pthread_attr_init(&connections->thread_attributes);
	pthread_attr_setdetachstate(&connections->thread_attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&connections->thread_attributes, THREAD_STACK);
	*out_connections = connections;
	return 0;
}

static void remove_connection(struct connections *connections, struct proxy_connection *connection)
{
	HOLD(&connections->lock);
	list_remove(&connection->link);
	connections->count--;
}

static void *connection_main(void *argument)
{
	struct proxy_connection *connection = argument;
	detect_and_serve(connection);
	remove_connection(CONTAINER_OF(connection->shared_state, struct connections, shared_state),
	                  connection);
	connection_destroy(connection);
	return NULL;
}

/* Answers with 503 at once and without TLS, since the connection gets no thread that could wait for
 * a request or a handshake. */
static void respond_unavailable(int socket, const char *reason)
{
	AUTO_BUFFER struct buffer out = { 0 };
	if (buffer_printf(&out,
	                  "HTTP/1.1 503 Service Unavailable (jobfs: %s)\r\n"
	                  "Content-Length: 0\r\nConnection: close\r\n\r\n",
	                  reason))
		IGNORE_RESULT(send(socket, out.data, out.size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* Takes ownership of *socket, unless the job already has CONNECTIONS_MAX connections. */
static int start_connection(struct connections *connections, int *socket,
                            const struct network_flow *flow, struct error *err)
{
	HOLD(&connections->lock);
	if (connections->count >= CONNECTIONS_MAX)
		return error_msg(err, EMFILE, "the job already has %d connections",
		                 CONNECTIONS_MAX);
	struct proxy_connection *connection = NULL;
	int rc = connection_create(&connections->shared_state, connections->network,
	                           take_fd(socket), flow, &connection, err);
	if (rc < 0)
		return rc;
	pthread_t thread;
	int code = pthread_create(&thread, &connections->thread_attributes, connection_main,
	                          connection);
	if (code != 0) {
		connection_destroy(connection);
		return error_set(err, code, "start a thread for the connection");
	}
	list_push(&connections->open, &connection->link);
	connections->count++;
	return 0;
}

void connections_add(struct connections *connections, int socket, const struct network_flow *flow)
{
	AUTO_CLOSE int unserved = socket;
	struct error err;
	if (start_connection(connections, &unserved, flow, &err) == 0)
		return;
	struct denial_report denial = {
		.host = flow->host ?: "",
		.port = flow->port,
		.binary = flow->programs ? flow->programs[0] : NULL,
		.rule = "proxy",
		.reason = err.text,
		.cause = "limit",
	};
	reporter_send_denial(connections->shared_state.services->reporter, &denial);
	if (unserved >= 0)
		respond_unavailable(unserved, err.text);
}

void connections_set_network(struct connections *connections, struct network *network)
{
	HOLD(&connections->lock);
	struct network *old = connections->network;
	connections->network = network_ref(network);
	network_unref(old);
	LIST_EACH (link, &connections->open)
		connection_reevaluate(CONTAINER_OF(link, struct proxy_connection, link), network);
}
