#include "runner/api/rest/limiter.h"

#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"

#define TIMEOUT (10 * SECOND)

/* How often to check that the client is still there. */
#define CHECK_INTERVAL (100 * MILLISECOND)

static int check_free_slot(const struct limiter *limiter, const char *tenant, struct error *err)
{
	ASSERT_HELD(&limiter->lock);
	unsigned all = 0, own = 0;
	LIST_EACH (link, &limiter->holders) {
		all++;
		own += strcmp(CONTAINER_OF(link, struct limiter_slot, link)->tenant, tenant) == 0;
	}
	if (own == limiter->max_per_tenant)
		return error_msg(err, EAGAIN, "%u %s, which is a tenant's limit: try again soon",
		                 own, limiter->description);
	if (all == limiter->max)
		return error_msg(err, EAGAIN, "%u %s, which is the limit: try again soon", all,
		                 limiter->description);
	return 0;
}

int limiter_acquire(struct limiter *limiter, struct limiter_slot *slot, struct http_call *call,
                    struct error *err)
{
	int64_t deadline = clock_steady() + TIMEOUT;
	slot->tenant = call->key.tenant;
	list_init(&slot->link);
	HOLD(&limiter->lock);
	while (check_free_slot(limiter, slot->tenant, err) < 0) {
		if (clock_steady() >= deadline) {
			http_call_set_header(call, "Retry-After", "5");
			return -EAGAIN;
		}
		int rc = http_call_poll(call, NULL, 0, 0, err);
		if (rc < 0)
			return rc;
		cond_wait_until(&limiter->released, &limiter->lock,
		                clock_steady() + CHECK_INTERVAL);
	}
	list_push(&limiter->holders, &slot->link);
	return 0;
}

void limiter_release(struct limiter *limiter, struct limiter_slot *slot)
{
	HOLD(&limiter->lock);
	list_remove(&slot->link);
	pthread_cond_broadcast(&limiter->released);
}
