/* tickets.h - one-time sign-in tickets, which the link that `jobfs serve` prints holds instead of a
 * key.
 *
 * A link lingers in a terminal and in a browser's history, so a ticket is valid once, and not for
 * long.
 *
 * Ownership: a zeroed set is empty, and needs no cleanup.
 * Locking:   any thread may call.
 */
#pragma once

#include <pthread.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/path.h"

#define TICKET_LIFETIME (15 * 60 * SECOND)

enum {
	TICKET_SIZE = 32 + 1,
	TICKETS_MAX = 32, /* A further ticket replaces the oldest. */
};

struct ticket {
	char text[TICKET_SIZE];
	char tenant[ID_MAX + 1];
	int64_t deadline; /* A steady time. */
};

struct tickets {
	MUTEX(RANK_TICKETS) lock;
	struct ticket ring[TICKETS_MAX];
	size_t issued;
};

MUST_CHECK int tickets_issue(struct tickets *tickets, const char *tenant, struct ticket *out_ticket,
                             struct error *err);

/* Uses a ticket up. Returns whether it was valid. */
bool tickets_redeem(struct tickets *tickets, const char *text, struct ticket *out_ticket);
