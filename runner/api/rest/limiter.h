/* limiter.h - a bound on how many requests do one costly thing at once, of which no tenant gets
 * all.
 *
 * Ownership: a turn is the caller's memory, which must stay in place until it is given back.
 * Locking:   any thread may call.
 */
#pragma once

#include <pthread.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "runner/api/http/call.h"

struct limiter_slot {
	struct list link;
	const char *tenant; /* its call's */
};

/* Start it with the first four, and the rest zeroed. */
struct limiter {
	const char *description; /* such as "zips are being made" */
	unsigned max, max_per_tenant;
	struct list holders;
	MUTEX(RANK_LIMITER) lock;
	pthread_cond_t released;
};

/* Waits some seconds for a turn, and then fails with -EAGAIN. */
MUST_CHECK int limiter_acquire(struct limiter *limiter, struct limiter_slot *slot,
                               struct http_call *call, struct error *err);
void limiter_release(struct limiter *limiter, struct limiter_slot *slot);
