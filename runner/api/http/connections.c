#include "runner/api/http/connections.h"

#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"

/* Keys expire by the wall clock, which may jump, so no longer wait would be safe. */
#define ROUND (250 * MILLISECOND)

struct http_connections {
	pthread_t warden;
	MUTEX(RANK_HTTP_CONNECTIONS) lock; /* for all below, and every peer */
	pthread_cond_t first_joined, rested;
	struct list all;
	size_t admitted, upgraded;
	uint64_t revocations;
	struct http_stats traffic;
	bool dismissed, stopping;
};

struct http_connection {
	struct list link;
	struct http_connections *connections;
	int socket;
	struct api_key key; /* of the request in progress; zeroed between them */
	int64_t idle_since; /* steady */
	bool is_upgraded;
	struct api_key
		upgrade_key; /* of the request that upgraded it, which the connection outlasts */
};

#define PEER_OF(each) CONTAINER_OF(each, struct http_connection, link)

static bool is_admitted(const struct http_connection *peer)
{
	return peer->key.id[0] != '\0';
}

/* The key whose death ends the connection. */
static const struct api_key *key_of(const struct http_connection *peer)
{
	return peer->is_upgraded ? &peer->upgrade_key : &peer->key;
}

static void cut(const struct http_connection *peer)
{
	shutdown(peer->socket, SHUT_RDWR);
}

static void cut_overdue(struct http_connections *connections)
{
	int64_t wall = clock_wall(), steady = clock_steady();
	LIST_EACH (each, &connections->all) {
		const struct http_connection *peer = PEER_OF(each);
		if (is_admitted(peer) || peer->is_upgraded
		            ? wall >= key_of(peer)->expires_at
		            : steady - peer->idle_since >= HTTP_AUTH_TIMEOUT)
			cut(peer);
	}
}

static void *keep_watch(void *argument)
{
	struct http_connections *connections = argument;
	pthread_setname_np(pthread_self(), "http-warden");
	HOLD(&connections->lock);
	while (!connections->stopping) {
		cut_overdue(connections);
		cond_wait_until(&connections->first_joined, &connections->lock,
		                list_empty(&connections->all) ? NEVER : clock_steady() + ROUND);
	}
	return NULL;
}

int http_connections_start(struct http_connections **out_connections, struct error *err)
{
	AUTO_FREE struct http_connections *connections = calloc(1, sizeof(*connections));
	if (!connections)
		return error_oom(err);
	list_init(&connections->all);
	int code = pthread_create(&connections->warden, NULL, keep_watch, connections);
	if (code != 0)
		return error_set(err, code, "start a thread");
	*out_connections = TAKE(connections);
	return 0;
}

void http_connections_stop(struct http_connections *connections)
{
	if (!connections)
		return;
	{
		HOLD(&connections->lock);
		connections->stopping = true;
		pthread_cond_signal(&connections->first_joined);
	}
	pthread_join(connections->warden, NULL);
	free(connections);
}

struct http_connection *http_connection_add(struct http_connections *connections, int socket)
{
	struct http_connection *peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct http_connection){ .connections = connections,
		                          .socket = socket,
		                          .idle_since = clock_steady() };
	list_init(&peer->link);
	HOLD(&connections->lock);
	list_push(&connections->all, &peer->link);
	if (connections->traffic.connections++ == 0)
		pthread_cond_signal(&connections->first_joined);
	if (connections->dismissed)
		cut(peer);
	return peer;
}

void http_connection_remove(struct http_connection *peer)
{
	if (!peer)
		return;
	HOLD(&peer->connections->lock);
	list_remove(&peer->link);
	peer->connections->traffic.connections--;
	free(peer);
}

int http_connection_socket(const struct http_connection *peer)
{
	return peer->socket;
}

static size_t count_calls(struct http_connections *connections, const char *tenant)
{
	size_t count = 0;
	LIST_EACH (each, &connections->all)
		count += strcmp(PEER_OF(each)->key.tenant, tenant) == 0;
	return count;
}

static uint64_t count_revocations(struct http_connections *connections)
{
	HOLD(&connections->lock);
	return connections->revocations;
}

/* 0 if a key was revoked since this one was checked, which couldn't yet find the peer. */
static int tie(struct http_connection *peer, const struct api_key *key, uint64_t revocations,
               struct error *err)
{
	struct http_connections *connections = peer->connections;
	HOLD(&connections->lock);
	if (connections->revocations != revocations)
		return 0;
	if (connections->admitted >= HTTP_CONNECTIONS_PER_TENANT_MAX &&
	    count_calls(connections, key->tenant) >= HTTP_CONNECTIONS_PER_TENANT_MAX)
		return error_msg(err, EAGAIN, "the tenant has %d requests in progress, its limit",
		                 HTTP_CONNECTIONS_PER_TENANT_MAX);
	peer->key = *key;
	connections->admitted++;
	return 1;
}

int http_connection_authenticate(struct http_connection *peer, struct jobs *jobs,
                                 http_key_check_fn *check, const char *text,
                                 struct api_key *out_key, struct error *err)
{
	struct api_key key;
	int rc = 0;
	while (rc == 0) {
		uint64_t revocations = count_revocations(peer->connections);
		rc = check(jobs, text, &key, err) ?: tie(peer, &key, revocations, err);
	}
	if (rc < 0)
		return rc;
	*out_key = key;
	return 0;
}

void http_connection_end_request(struct http_connection *peer, unsigned status)
{
	struct http_connections *connections = peer->connections;
	HOLD(&connections->lock);
	if (status >= 100 && status / 100 <= ARRAY_SIZE(connections->traffic.replies))
		connections->traffic.replies[status / 100 - 1]++;
	if (is_admitted(peer) && --connections->admitted == 0)
		pthread_cond_signal(&connections->rested);
	peer->key = (struct api_key){ 0 };
	peer->idle_since = clock_steady();
}

int http_connection_begin_upgrade(struct http_connection *peer, struct error *err)
{
	HOLD(&peer->connections->lock);
	if (peer->connections->dismissed)
		return error_msg(err, ESHUTDOWN, "the listener is closing");
	peer->is_upgraded = true;
	peer->upgrade_key = peer->key;
	peer->connections->upgraded++;
	return 0;
}

void http_connections_end_upgrade(struct http_connections *connections)
{
	HOLD(&connections->lock);
	if (--connections->upgraded == 0)
		pthread_cond_signal(&connections->rested);
}

struct http_stats http_connection_stats(struct http_connection *peer)
{
	HOLD(&peer->connections->lock);
	struct http_stats traffic = peer->connections->traffic;
	traffic.calls = count_calls(peer->connections, peer->key.tenant);
	return traffic;
}

void http_connections_disconnect_key(struct http_connections *connections, const char *key_id)
{
	HOLD(&connections->lock);
	connections->revocations++;
	LIST_EACH (each, &connections->all)
		if (strcmp(key_of(PEER_OF(each))->id, key_id) == 0)
			cut(PEER_OF(each));
}

void http_connections_shutdown(struct http_connections *connections, int64_t deadline)
{
	HOLD(&connections->lock);
	while (connections->admitted > 0 &&
	       cond_wait_until(&connections->rested, &connections->lock, deadline))
		;
	connections->dismissed = true;
	LIST_EACH (each, &connections->all)
		cut(PEER_OF(each));
	while (connections->upgraded > 0)
		cond_wait(&connections->rested, &connections->lock);
}
