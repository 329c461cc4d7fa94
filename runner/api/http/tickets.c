#include "runner/api/http/tickets.h"

#include <openssl/crypto.h>
#include <string.h>

#include "fs/base/lock.h"
#include "fs/base/text.h"

int tickets_issue(struct tickets *tickets, const char *tenant, struct ticket *out_ticket,
                  struct error *err)
{
	int rc = id_check("tenant", tenant, err);
	if (rc < 0)
		return rc;
	struct ticket ticket = { .deadline = clock_steady() + TICKET_LIFETIME };
	text_random(ticket.text, sizeof(ticket.text));
	memcpy(ticket.tenant, tenant, strlen(tenant) + 1);
	HOLD(&tickets->lock);
	*out_ticket = tickets->ring[tickets->issued++ % TICKETS_MAX] = ticket;
	return 0;
}

bool tickets_redeem(struct tickets *tickets, const char *text, struct ticket *out_ticket)
{
	if (strlen(text) + 1 != TICKET_SIZE)
		return false;
	HOLD(&tickets->lock);
	for (struct ticket *each = tickets->ring; each < tickets->ring + TICKETS_MAX; each++) {
		if (each->deadline > clock_steady() &&
		    CRYPTO_memcmp(each->text, text, TICKET_SIZE) == 0) {
			*out_ticket = *each;
			*each = (struct ticket){ 0 };
			return true;
		}
	}
	return false;
}
