/* internal.h - the stages of serving one connection: detect.c finds its protocol, inbound.c reads
 * and authorizes each request, and exchange.c forwards it or respond.c refuses it.
 *
 * Locking: only the connection's own thread may call these.
 */
#pragma once

#include "runner/egress/connection.h"

/* What becomes of the client's connection. */
enum next_action {
	NEXT_ACTION_KEEP_ALIVE, /* the client may send another request */
	NEXT_ACTION_CLOSE,      /* the client has had a whole response */
	NEXT_ACTION_ABORT,      /* the client must see that its response was cut short */
};

/* `keep_alive` is what one of the respond_ functions returned. */
static inline enum next_action next_action_after_response(bool keep_alive)
{
	return keep_alive ? NEXT_ACTION_KEEP_ALIVE : NEXT_ACTION_CLOSE;
}

/* exchange.c
 *
 * Sends `head`, of which it takes ownership, and the rest of the body, while it passes the response
 * back. After an upgrade it relays all that follows. It dials the upstream if it must. The
 * connection must have a permit for all this.
 */
enum next_action exchange_run(struct proxy_connection *connection, struct proxy_request *request,
                              struct buffer *head, struct mask *mask);

/* inbound.c */

/* Reads a head into a zeroed request. The whole head must arrive by the deadline. */
MUST_CHECK int inbound_read_head(struct proxy_connection *connection, struct proxy_request *request,
                                 int64_t deadline, struct error *err);

/* Reads the next request, and sets the connection's destination to the request's. `tunnel` is as
 * for request_parse_destination(). Returns false if there is no request or it was refused, and then
 * writes `out_next_action`. */
bool inbound_receive(struct proxy_connection *connection, const struct destination *tunnel,
                     struct proxy_request *request, enum next_action *out_next_action);

/* Evaluates a request other than CONNECT, and refuses it or runs its exchange. */
enum next_action inbound_serve(struct proxy_connection *connection, struct proxy_request *request);

/* respond.c: the responses that the proxy makes itself. Each gives the reason in its reason phrase,
 * which is all that many clients show of a refused CONNECT, and again in its body.
 *
 * `request` is NULL where none was read. Each function returns whether the client may send another
 * request, which it may only if all of this one was read and it was no CONNECT.
 */

/* Reports the verdict to the daemon, and then responds with the status. */
bool respond_denial(struct proxy_connection *connection, const struct proxy_request *request,
                    llhttp_status_t status, const struct network_verdict *verdict);

/* Responds with a verdict that has already been reported. */
bool respond_verdict(struct proxy_connection *connection, const struct proxy_request *request,
                     llhttp_status_t status, const struct network_verdict *verdict);

/* Reports a failure of http_message.h or request.h as a denial, and responds with the status that
 * fits its code. */
bool respond_malformed(struct proxy_connection *connection, const struct proxy_request *request,
                       const char *rule, const struct error *err);

/* Responds with 504 for -ETIMEDOUT, and otherwise with 502. No denial is reported. */
bool respond_upstream_failure(struct proxy_connection *connection,
                              const struct proxy_request *request, const struct error *err);

/* Reports that a client which has sent HTTP/2's preface can't be served, and tells it so in
 * HTTP/2. */
void respond_http2_denial(struct proxy_connection *connection, const char *rule);

/* Ends the connection so that the last response arrives: closing with bytes unread would reset the
 * connection, and many clients read nothing until they have sent their whole body. */
void respond_lingering_close(struct proxy_connection *connection);

/* detect.c */

/* Serves the connection to its end. */
void detect_and_serve(struct proxy_connection *connection);
