/* internal.h - what forward.c uses of the folder's other files. All of it runs in the call's
 * thread. */
#pragma once

#include "runner/api/http/passthrough.h"
#include "runner/egress/http_message.h"
#include "runner/job/network/port.h"

/* headers.c: the request's head is written anew from its parsed parts, without the daemon's own
 * keys and cookies. */
struct port_request_info {
	bool is_chunked, wants_websocket;
};

MUST_CHECK int port_write_request_head(struct http_call *call, struct buffer *out,
                                       struct port_request_info *out_info, struct error *err);
void port_copy_reply_headers(struct http_call *call, const struct http_message *response);

/* error_page.c: replies with a page for a person who has opened the URL. */
int port_reply_error_page(struct http_call *call, const struct error *failure);

/* tunnel.c: replies with 101, and then relays the WebSocket. `early` has the bytes that the job's
 * server sent after its own 101. Takes ownership of `port` and `early`, even on failure. */
MUST_CHECK int port_reply_tunnel(struct http_call *call, struct port *port, struct buffer *early,
                                 struct error *err);
