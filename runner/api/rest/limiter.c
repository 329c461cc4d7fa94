#include "runner/api/rest/limiter.h"

#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"

#define PATIENCE (10 * SECOND)
#define CHECK_EVERY (100 * MILLISECOND) /* that the client is still there */

static int check_room(const struct turns *turns, const char *tenant, struct error *err)
{
	unsigned all = 0, own = 0;
	LIST_EACH (link, &turns->taken) {
		all++;
		own += strcmp(CONTAINER_OF(link, struct turn, link)->tenant, tenant) == 0;
	}
	if (own == turns->most_of_a_tenant)
		return error_say(err, EAGAIN, "%u %s, which is a tenant's limit: try again soon",
		                 own, turns->what);
	if (all == turns->most)
		return error_say(err, EAGAIN, "%u %s, which is the limit: try again soon", all,
		                 turns->what);
	return 0;
}

int turn_take(struct turns *turns, struct turn *turn, struct call *call, struct error *err)
{
	int64_t deadline = clock_steady() + PATIENCE;
	turn->tenant = call->key.tenant;
	list_init(&turn->link);
	HOLD(&turns->lock);
	while (check_room(turns, turn->tenant, err) < 0) {
		if (clock_steady() >= deadline) {
			call_set_header(call, "Retry-After", "5");
			return -EAGAIN;
		}
		int rc = call_await(call, NULL, 0, 0, err);
		if (rc < 0)
			return rc;
		cond_wait_until(&turns->given_back, &turns->lock, clock_steady() + CHECK_EVERY);
	}
	list_push(&turns->taken, &turn->link);
	return 0;
}

void turn_give_back(struct turns *turns, struct turn *turn)
{
	HOLD(&turns->lock);
	list_remove(&turn->link);
	pthread_cond_broadcast(&turns->given_back);
}
