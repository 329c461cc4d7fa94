/* internal.h - the parts of port.h. */
#pragma once

#include "runner/api/http/passthrough.h"
#include "runner/egress/http_message.h"
#include "runner/job/network/port.h"

/* heads.c. The request is written anew from its parsed parts, less all that is ours. */
struct port_request_info {
	bool is_chunked, wants_websocket;
};

MUST_CHECK int port_write_request_head(struct http_call *call, struct buffer *out,
                                       struct port_request_info *out_info, struct error *err);
void port_copy_reply_headers(struct http_call *call, const struct http_message *answer);

/* refusal.c: a page for whoever has opened the URL. */
int port_reply_error_page(struct http_call *call, const struct error *failure);

/* tunnel.c: replies with a 101. It takes the port, and the bytes that its server has sent since its
 * own, after a failure too. */
MUST_CHECK int port_reply_tunnel(struct http_call *call, struct port *port, struct buffer *early,
                                 struct error *err);
