/* exchange.h - an admitted request on its way up, and its response on the way down. */
#pragma once

#include "runner/egress/connection.h"

/* What becomes of the client's connection. */
enum sequel {
	SEQUEL_NEXT,  /* it may send another request */
	SEQUEL_CLOSE, /* it has had a whole answer */
	SEQUEL_BREAK, /* it must see that its answer was cut short */
};

/* Sends `head`, which it takes, and the rest of the body while it passes the response on; after
 * an upgrade, all that follows. It dials if it must. The connection holds a claim for all this. */
enum sequel exchange_run(struct connection *connection, struct request *request,
                         struct buffer *head, struct mask *mask);
