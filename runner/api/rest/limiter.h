/* limiter.h - a bound on how many requests do one costly thing at once, of which no tenant gets all.
 *
 * Ownership: a turn is the caller's memory, which must stay in place until it is given back.
 * Locking:   any thread may call.
 */
#pragma once

#include <pthread.h>

#include "fs/base/list.h"
#include "runner/api/http/call.h"

struct turn {
	struct list link;
	const char *tenant; /* its call's */
};

/* Start it with the first four, and the rest zeroed. */
struct turns {
	const char *what; /* such as "zips are being made" */
	unsigned most, most_of_a_tenant;
	struct list taken;
	pthread_mutex_t lock;
	pthread_cond_t given_back;
};

/* Waits some seconds for a turn, and then fails with -EAGAIN. */
MUST_CHECK int turn_take(struct turns *turns, struct turn *turn, struct call *call,
                         struct error *err);
void turn_give_back(struct turns *turns, struct turn *turn);
