/* listener.h - one socket on which HTTP is served.
 *
 * Ownership: listener_start() hands you the listener and listener_stop() ends it; NULL is fine. It
 *            borrows what the premises point to.
 * Locking:   one thread at a time.
 */
#pragma once

#include "tools/jobfsd/http/http.h"
#include "tools/jobfsd/http/internal.h"

struct listener;

/* `base` has the jobs, the settings, the e2b and the tickets, and `order` an address. A
 * `predecessor` at the same address shares its socket, so no connection is refused meanwhile. */
MUST_CHECK int listener_start(const struct premises *base, const struct http_order *order,
                              const struct listener *predecessor, struct listener **out_listener,
                              struct error *err);

/* Requests in progress have until a steady deadline. */
void listener_stop(struct listener *listener, int64_t deadline);

/* Whether it is what that order would start. */
bool listener_fulfils(const struct listener *listener, const struct http_order *order);

const struct http_place *listener_place(const struct listener *listener);
struct peers *listener_peers(const struct listener *listener);
