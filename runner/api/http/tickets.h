/* tickets.h - what the link that `jobfs serve` prints holds in the place of a key.
 *
 * A link lingers in a terminal and in a browser's history, so a ticket is good once, and not for
 * long.
 *
 * Ownership: a zeroed set is empty, and needs no ending.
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
	TICKETS_MAX = 32, /* a further one ends the oldest */
};

struct ticket {
	char text[TICKET_SIZE];
	char tenant[ID_MAX + 1];
	int64_t deadline; /* steady */
};

struct tickets {
	MUTEX(RANK_TICKETS) lock;
	struct ticket ring[TICKETS_MAX];
	size_t issued;
};

MUST_CHECK int tickets_issue(struct tickets *tickets, const char *tenant, struct ticket *out_ticket,
                             struct error *err);

/* Whether it was good until now. */
bool tickets_redeem(struct tickets *tickets, const char *text, struct ticket *out_ticket);
