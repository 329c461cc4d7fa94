/* limiter.h - a bound on how many requests do one costly thing at once. No tenant gets all the
 * slots.
 *
 * Ownership: a slot is the caller's memory, which must stay in place until limiter_release().
 * Locking:   any thread may call.
 */
#pragma once

#include <pthread.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "runner/api/http/call.h"

struct limiter_slot {
	struct list link;
	const char *tenant; /* Borrowed from the call. */
};

/* Initialize the first four fields, and zero the rest. */
struct limiter {
	const char *description; /* For the error message, such as "zips are being sent". */
	unsigned max, max_per_tenant;
	struct list holders;
	MUTEX(RANK_LIMITER) lock;
	pthread_cond_t released;
};

/* Takes a slot. Fails with -EAGAIN if none becomes free within some seconds. */
MUST_CHECK int limiter_acquire(struct limiter *limiter, struct limiter_slot *slot,
                               struct http_call *call, struct error *err);
void limiter_release(struct limiter *limiter, struct limiter_slot *slot);
