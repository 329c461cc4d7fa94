#include "runner/api/http/connections.h"

#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/worker.h"

/* Keys expire by the wall clock, which may jump, so a longer wait wouldn't be safe. */
#define CHECK_INTERVAL (250 * MILLISECOND)

struct http_connections {
	struct worker timeouts;
	MUTEX(RANK_HTTP_CONNECTIONS) lock; /* Guards the fields below, and every connection. */
	pthread_cond_t became_idle;        /* Signalled when either count below reaches 0. */
	struct list all;
	size_t authenticated_count, upgraded_count;
	uint64_t revocations;
	struct http_stats stats;
	bool is_shut_down;
};

struct http_connection {
	struct list link;
	struct http_connections *connections;
	int socket;
	struct api_key key; /* The current request's key; zeroed between requests. */
	int64_t idle_since; /* A steady time. */
	bool is_upgraded;
	struct api_key
		upgrade_key; /* The key of the upgrade request, which the connection outlasts. */
};

#define CONNECTION_OF(each) CONTAINER_OF(each, struct http_connection, link)

static bool is_authenticated(const struct http_connection *connection)
{
	return connection->key.id[0] != '\0';
}

/* The key whose expiry or revocation ends the connection. */
static const struct api_key *key_of(const struct http_connection *connection)
{
	return connection->is_upgraded ? &connection->upgrade_key : &connection->key;
}

static void disconnect(const struct http_connection *connection)
{
	shutdown(connection->socket, SHUT_RDWR);
}

static bool is_overdue(const struct http_connection *connection, int64_t wall, int64_t steady)
{
	if (is_authenticated(connection) || connection->is_upgraded)
		return wall >= key_of(connection)->expires_at;
	return steady - connection->idle_since >= HTTP_AUTH_TIMEOUT;
}

/* One round of the timeout thread. */
static int64_t disconnect_overdue(void *context)
{
	struct http_connections *connections = context;
	HOLD(&connections->lock);
	int64_t wall = clock_wall(), steady = clock_steady();
	LIST_EACH (each, &connections->all)
		if (is_overdue(CONNECTION_OF(each), wall, steady))
			disconnect(CONNECTION_OF(each));
	return list_empty(&connections->all) ? NEVER : steady + CHECK_INTERVAL;
}

int http_connections_start(struct http_connections **out_connections, struct error *err)
{
	AUTO_FREE struct http_connections *connections = calloc(1, sizeof(*connections));
	if (!connections)
		return error_oom(err);
	list_init(&connections->all);
	int rc = worker_start(&connections->timeouts, "http-timeouts", disconnect_overdue,
	                      connections, err);
	if (rc < 0)
		return rc;
	*out_connections = TAKE(connections);
	return 0;
}

void http_connections_stop(struct http_connections *connections)
{
	if (!connections)
		return;
	worker_stop(&connections->timeouts);
	free(connections);
}

struct http_connection *http_connection_add(struct http_connections *connections, int socket)
{
	struct http_connection *connection = malloc(sizeof(*connection));
	if (!connection)
		return NULL;
	*connection = (struct http_connection){ .connections = connections,
		                                .socket = socket,
		                                .idle_since = clock_steady() };
	list_init(&connection->link);
	HOLD(&connections->lock);
	list_push(&connections->all, &connection->link);
	if (connections->stats.connections++ == 0)
		worker_wake_at(&connections->timeouts, clock_steady() + CHECK_INTERVAL);
	if (connections->is_shut_down)
		disconnect(connection);
	return connection;
}

void http_connection_remove(struct http_connection *connection)
{
	if (!connection)
		return;
	HOLD(&connection->connections->lock);
	list_remove(&connection->link);
	connection->connections->stats.connections--;
	free(connection);
}

int http_connection_socket(const struct http_connection *connection)
{
	return connection->socket;
}

static size_t count_calls(struct http_connections *connections, const char *tenant)
{
	ASSERT_HELD(&connections->lock);
	size_t count = 0;
	LIST_EACH (each, &connections->all)
		count += strcmp(CONNECTION_OF(each)->key.tenant, tenant) == 0;
	return count;
}

static uint64_t count_revocations(struct http_connections *connections)
{
	HOLD(&connections->lock);
	return connections->revocations;
}

/* Returns 1, or 0 if some key was revoked since this key was checked. The caller must then check
 * again, since that revocation couldn't yet find the connection. */
static int attach_key(struct http_connection *connection, const struct api_key *key,
                      uint64_t revocations, struct error *err)
{
	struct http_connections *connections = connection->connections;
	HOLD(&connections->lock);
	if (connections->revocations != revocations)
		return 0;
	if (connections->authenticated_count >= HTTP_CONNECTIONS_PER_TENANT_MAX &&
	    count_calls(connections, key->tenant) >= HTTP_CONNECTIONS_PER_TENANT_MAX)
		return error_msg(err, EAGAIN, "the tenant has %d requests in progress, its limit",
		                 HTTP_CONNECTIONS_PER_TENANT_MAX);
	connection->key = *key;
	connections->authenticated_count++;
	return 1;
}

int http_connection_authenticate(struct http_connection *connection, struct jobs *jobs,
                                 http_key_check_fn *check, const char *text,
                                 struct api_key *out_key, struct error *err)
{
	struct api_key key;
	int rc = 0;
	while (rc == 0) {
		uint64_t revocations = count_revocations(connection->connections);
		rc = check(jobs, text, &key, err) ?: attach_key(connection, &key, revocations, err);
	}
	if (rc < 0)
		return rc;
	*out_key = key;
	return 0;
}

void http_connection_count_reply(struct http_connection *connection, unsigned status)
{
	struct http_connections *connections = connection->connections;
	HOLD(&connections->lock);
	if (status >= 100 && status / 100 <= ARRAY_SIZE(connections->stats.replies))
		connections->stats.replies[status / 100 - 1]++;
}

void http_connection_end_request(struct http_connection *connection)
{
	struct http_connections *connections = connection->connections;
	HOLD(&connections->lock);
	if (is_authenticated(connection) && --connections->authenticated_count == 0)
		pthread_cond_signal(&connections->became_idle);
	connection->key = (struct api_key){ 0 };
	connection->idle_since = clock_steady();
}

int http_connection_begin_upgrade(struct http_connection *connection, struct error *err)
{
	HOLD(&connection->connections->lock);
	if (connection->connections->is_shut_down)
		return error_msg(err, ESHUTDOWN, "the listener is closing");
	connection->is_upgraded = true;
	connection->upgrade_key = connection->key;
	connection->connections->upgraded_count++;
	return 0;
}

void http_connections_end_upgrade(struct http_connections *connections)
{
	HOLD(&connections->lock);
	if (--connections->upgraded_count == 0)
		pthread_cond_signal(&connections->became_idle);
}

struct http_stats http_connection_stats(struct http_connection *connection)
{
	HOLD(&connection->connections->lock);
	struct http_stats stats = connection->connections->stats;
	stats.calls = count_calls(connection->connections, connection->key.tenant);
	return stats;
}

void http_connections_disconnect_key(struct http_connections *connections, const char *key_id)
{
	HOLD(&connections->lock);
	connections->revocations++;
	LIST_EACH (each, &connections->all)
		if (strcmp(key_of(CONNECTION_OF(each))->id, key_id) == 0)
			disconnect(CONNECTION_OF(each));
}

void http_connections_shutdown(struct http_connections *connections, int64_t deadline)
{
	HOLD(&connections->lock);
	while (connections->authenticated_count > 0 &&
	       cond_wait_until(&connections->became_idle, &connections->lock, deadline))
		;
	connections->is_shut_down = true;
	LIST_EACH (each, &connections->all)
		disconnect(CONNECTION_OF(each));
	while (connections->upgraded_count > 0)
		cond_wait(&connections->became_idle, &connections->lock);
}
