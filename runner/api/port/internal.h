/* internal.h - the parts of port.h. */
#pragma once

#include "runner/egress/http_message.h"
#include "runner/job/network/port.h"
#include "runner/api/http/passthrough.h"

/* heads.c. The request is written anew from its parsed parts, less all that is ours. */
struct outgoing {
	bool is_chunked, wants_websocket;
};

MUST_CHECK int head_of_request(struct call *call, struct buffer *out, struct outgoing *out_facts,
                               struct error *err);
void head_of_reply(struct call *call, const struct message *answer);

/* refusal.c: a page for whoever has opened the URL. */
int refuse_with_page(struct call *call, const struct error *failure);

/* tunnel.c: replies with a 101. It takes the port, and the bytes that its server has sent since its
 * own, after a failure too. */
MUST_CHECK int reply_with_tunnel(struct call *call, struct port *port, struct buffer *early,
                                 struct error *err);
