/* e2b.h - E2B's protocol, in which a sandbox is a long-lived job.
 *
 * Ownership: e2b_new() hands you the state that the protocol keeps beside the jobs, or NULL for no
 *            memory. e2b_free() ends it once no job runs and no call is in progress; NULL is fine.
 */
#pragma once

#include <pthread.h>

#include "fs/base/lock.h"
#include "runner/api/http/route.h"

struct e2b {
	struct e2b_sandboxes *sandboxes;
	struct e2b_watchers *watchers;
	/* Serializes the creates that may be repeats. */
	MUTEX(RANK_E2B_CREATE) create_lock;
};

struct e2b *e2b_new(struct jobs *jobs);
void e2b_free(struct e2b *e2b);

#define TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"

/* Gives the id of the key to which the request's traffic token was issued, even if that key has
 * expired or been revoked. Fails with -EACCES if the request has no token of the call's job. */
MUST_CHECK int e2b_find_traffic_key(struct http_call *call, char out_key_id[KEY_ID_SIZE],
                                    struct error *err);

/* For http_add_routes(), with a struct e2b as the context. */
extern const struct http_route e2b_routes[];

/* The state of a call whose route was registered with a struct e2b. */
static inline struct e2b *e2b_of(const struct http_call *call)
{
	return call->context;
}
