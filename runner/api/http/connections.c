#include "runner/api/http/connections.h"

#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"

/* Keys expire by the wall clock, which may jump, so no longer wait would be safe. */
#define ROUND (250 * MILLISECOND)

struct peers {
	pthread_t warden;
	pthread_mutex_t lock; /* for all below, and every peer */
	pthread_cond_t first_joined, rested;
	struct list all;
	size_t admitted, upgraded;
	uint64_t revocations;
	struct traffic traffic;
	bool dismissed, stopping;
};

struct peer {
	struct list link;
	struct peers *peers;
	int socket;
	struct key key;     /* of the request in progress; zeroed between them */
	int64_t idle_since; /* steady */
	bool is_upgraded;
	struct key upgrade_key; /* of the request that upgraded it, which the connection outlasts */
};

#define PEER_OF(each) CONTAINER_OF(each, struct peer, link)

static bool is_admitted(const struct peer *peer)
{
	return peer->key.id[0] != '\0';
}

/* The key whose death ends the connection. */
static const struct key *key_of(const struct peer *peer)
{
	return peer->is_upgraded ? &peer->upgrade_key : &peer->key;
}

static void cut(const struct peer *peer)
{
	shutdown(peer->socket, SHUT_RDWR);
}

static void cut_overdue(struct peers *peers)
{
	int64_t wall = clock_wall(), steady = clock_steady();
	LIST_EACH (each, &peers->all) {
		const struct peer *peer = PEER_OF(each);
		if (is_admitted(peer) || peer->is_upgraded
		            ? wall >= key_of(peer)->expires_at
		            : steady - peer->idle_since >= PEER_PATIENCE)
			cut(peer);
	}
}

static void *keep_watch(void *argument)
{
	struct peers *peers = argument;
	pthread_setname_np(pthread_self(), "http-warden");
	HOLD(&peers->lock);
	while (!peers->stopping) {
		cut_overdue(peers);
		cond_wait_until(&peers->first_joined, &peers->lock,
		                list_empty(&peers->all) ? NEVER : clock_steady() + ROUND);
	}
	return NULL;
}

int peers_start(struct peers **out_peers, struct error *err)
{
	AUTO_FREE struct peers *peers = calloc(1, sizeof(*peers));
	if (!peers)
		return error_oom(err);
	list_init(&peers->all);
	int code = pthread_create(&peers->warden, NULL, keep_watch, peers);
	if (code != 0)
		return error_set(err, code, "start a thread");
	*out_peers = TAKE(peers);
	return 0;
}

void peers_stop(struct peers *peers)
{
	if (!peers)
		return;
	{
		HOLD(&peers->lock);
		peers->stopping = true;
		pthread_cond_signal(&peers->first_joined);
	}
	pthread_join(peers->warden, NULL);
	free(peers);
}

struct peer *peer_join(struct peers *peers, int socket)
{
	struct peer *peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct peer){ .peers = peers, .socket = socket, .idle_since = clock_steady() };
	list_init(&peer->link);
	HOLD(&peers->lock);
	list_push(&peers->all, &peer->link);
	if (peers->traffic.connections++ == 0)
		pthread_cond_signal(&peers->first_joined);
	if (peers->dismissed)
		cut(peer);
	return peer;
}

void peer_leave(struct peer *peer)
{
	if (!peer)
		return;
	HOLD(&peer->peers->lock);
	list_remove(&peer->link);
	peer->peers->traffic.connections--;
	free(peer);
}

int peer_socket(const struct peer *peer)
{
	return peer->socket;
}

static size_t count_calls(struct peers *peers, const char *tenant)
{
	size_t count = 0;
	LIST_EACH (each, &peers->all)
		count += strcmp(PEER_OF(each)->key.tenant, tenant) == 0;
	return count;
}

static uint64_t count_revocations(struct peers *peers)
{
	HOLD(&peers->lock);
	return peers->revocations;
}

/* 0 if a key was revoked since this one was checked, which couldn't yet find the peer. */
static int tie(struct peer *peer, const struct key *key, uint64_t revocations, struct error *err)
{
	struct peers *peers = peer->peers;
	HOLD(&peers->lock);
	if (peers->revocations != revocations)
		return 0;
	if (peers->admitted >= PEERS_A_TENANT_MAX &&
	    count_calls(peers, key->tenant) >= PEERS_A_TENANT_MAX)
		return error_say(err, EAGAIN, "the tenant has %d requests in progress, its limit",
		                 PEERS_A_TENANT_MAX);
	peer->key = *key;
	peers->admitted++;
	return 1;
}

int peer_admit(struct peer *peer, struct jobs *jobs, key_check *check, const char *text,
               struct key *out_key, struct error *err)
{
	struct key key;
	int rc = 0;
	while (rc == 0) {
		uint64_t revocations = count_revocations(peer->peers);
		rc = check(jobs, text, &key, err) ?: tie(peer, &key, revocations, err);
	}
	if (rc < 0)
		return rc;
	*out_key = key;
	return 0;
}

void peer_rest(struct peer *peer, unsigned status)
{
	struct peers *peers = peer->peers;
	HOLD(&peers->lock);
	if (status >= 100 && status / 100 <= ARRAY_SIZE(peers->traffic.replies))
		peers->traffic.replies[status / 100 - 1]++;
	if (is_admitted(peer) && --peers->admitted == 0)
		pthread_cond_signal(&peers->rested);
	peer->key = (struct key){ 0 };
	peer->idle_since = clock_steady();
}

int peer_begin_upgrade(struct peer *peer, struct error *err)
{
	HOLD(&peer->peers->lock);
	if (peer->peers->dismissed)
		return error_say(err, ESHUTDOWN, "the listener is closing");
	peer->is_upgraded = true;
	peer->upgrade_key = peer->key;
	peer->peers->upgraded++;
	return 0;
}

void peers_end_upgrade(struct peers *peers)
{
	HOLD(&peers->lock);
	if (--peers->upgraded == 0)
		pthread_cond_signal(&peers->rested);
}

struct traffic peer_traffic(struct peer *peer)
{
	HOLD(&peer->peers->lock);
	struct traffic traffic = peer->peers->traffic;
	traffic.calls = count_calls(peer->peers, peer->key.tenant);
	return traffic;
}

void peers_cut_key(struct peers *peers, const char *key_id)
{
	HOLD(&peers->lock);
	peers->revocations++;
	LIST_EACH (each, &peers->all)
		if (strcmp(key_of(PEER_OF(each))->id, key_id) == 0)
			cut(PEER_OF(each));
}

void peers_dismiss(struct peers *peers, int64_t deadline)
{
	HOLD(&peers->lock);
	while (peers->admitted > 0 && cond_wait_until(&peers->rested, &peers->lock, deadline))
		;
	peers->dismissed = true;
	LIST_EACH (each, &peers->all)
		cut(PEER_OF(each));
	while (peers->upgraded > 0)
		pthread_cond_wait(&peers->rested, &peers->lock);
}
