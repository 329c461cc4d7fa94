#include "runner/egress/proxy.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "runner/egress/internal.h"

/* Room for the rules to read a nested body, and for a leg's read. Little of it is ever touched. */
#define THREAD_STACK (2 * MIB)
#define IDLE (SECOND * 15 * 60) /* more than a model takes to think */
#define DIAL_TIMEOUT (30 * SECOND)

struct connections {
	struct shared_state shared_state;
	pthread_attr_t thread_attributes;

	MUTEX(RANK_EGRESS_CONNECTIONS) lock; /* for what follows; taken before a connection's */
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
		                  .idle_timeout = IDLE,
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

static void forget(struct connections *connections, struct proxy_connection *connection)
{
	HOLD(&connections->lock);
	list_remove(&connection->link);
	connections->count--;
}

static void *serve(void *argument)
{
	struct proxy_connection *connection = argument;
	detect_and_serve(connection);
	forget(CONTAINER_OF(connection->shared_state, struct connections, shared_state),
	       connection);
	connection_destroy(connection);
	return NULL;
}

/* There is no thread to wait for a request or for TLS, so this is said in the clear and at once. */
static void say_busy(int socket, const char *reason)
{
	AUTO_BUFFER struct buffer out = { 0 };
	if (buffer_printf(&out,
	                  "HTTP/1.1 503 Service Unavailable (jobfs: %s)\r\n"
	                  "Content-Length: 0\r\nConnection: close\r\n\r\n",
	                  reason))
		IGNORE_RESULT(send(socket, out.data, out.size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

/* Takes *socket, unless there is no room for it. */
static int start(struct connections *connections, int *socket, const struct network_flow *flow,
                 struct error *err)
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
	int code = pthread_create(&thread, &connections->thread_attributes, serve, connection);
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
	if (start(connections, &unserved, flow, &err) == 0)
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
		say_busy(unserved, err.text);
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
