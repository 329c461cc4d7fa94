/* connections.h - a listener's open connections, and the thread that cuts off those whose time is up.
 *
 * Cutting off is shutdown() of the socket, which wakes the connection's thread wherever it waits.
 *
 * Ownership: peers_start() hands you the set, and peers_stop() ends it once it is empty; NULL is
 *            fine. A peer borrows its socket from peer_join() to peer_leave().
 * Locking:   any thread may call.
 */
#pragma once

#include "runner/api/http/call.h"

enum {
	PEERS_MAX = 2048,
	PEERS_A_TENANT_MAX = 1024, /* in the middle of a request, so that others are left some */
};

/* From a connection's start, or its last reply, until it has shown a key or has been answered. */
#define PEER_PATIENCE (60 * SECOND)

struct peers;
struct peer;

MUST_CHECK int peers_start(struct peers **out_peers, struct error *err);
void peers_stop(struct peers *peers);

/* NULL for no memory. */
struct peer *peer_join(struct peers *peers, int socket);
void peer_leave(struct peer *peer);
int peer_socket(const struct peer *peer);

/* Ties the connection to the key that `check` finds, until peer_rest(). Fails as that does, or with
 * -EAGAIN if the tenant has too many. */
MUST_CHECK int peer_admit(struct peer *peer, struct jobs *jobs, key_check *check, const char *text,
                          struct key *out_key, struct error *err);

/* Its request is over. `status` is that of the reply, or 0 if there was none. */
void peer_rest(struct peer *peer, unsigned status);

/* It leaves HTTP, and may be silent from now on. The set waits for peers_end_upgrade(). */
MUST_CHECK int peer_begin_upgrade(struct peer *peer, struct error *err);
void peers_end_upgrade(struct peers *peers);

struct traffic peer_traffic(struct peer *peer);

/* Of a key that has been revoked. */
void peers_cut_key(struct peers *peers, const char *key_id);

/* Cuts off all, those that join later too, once none is in a request or at a steady deadline.
 * Then it waits for those that were upgraded. */
void peers_dismiss(struct peers *peers, int64_t deadline);
