/* internal.h - an admitted request on its way up, and its response on the way down. */
#pragma once

#include "runner/egress/connection.h"

/* What becomes of the client's connection. */
enum next_action {
	NEXT_ACTION_KEEP_ALIVE, /* it may send another request */
	NEXT_ACTION_CLOSE,      /* it has had a whole answer */
	NEXT_ACTION_ABORT,      /* it must see that its answer was cut short */
};

/* Sends `head`, which it takes, and the rest of the body while it passes the response on; after
 * an upgrade, all that follows. It dials if it must. The connection holds a claim for all this. */
enum next_action exchange_run(struct proxy_connection *connection, struct proxy_request *request,
                              struct buffer *head, struct mask *mask);

/* From a client's next request to the rules' verdict, and on to its exchange. */

/* Reads a head into a zeroed request. It must be whole by the deadline, however it trickles in. */
MUST_CHECK int inbound_read_head(struct proxy_connection *connection, struct proxy_request *request,
                                 int64_t deadline, struct error *err);

/* Reads and locates the next request, and aims the connection there; `tunnel` is as for
 * request_parse_destination(). False if there is none or it was refused, and then `out_next_action`
 * is written. */
bool inbound_receive(struct proxy_connection *connection, const struct destination *tunnel,
                     struct proxy_request *request, enum next_action *out_next_action);

/* Judges a request other than CONNECT, and refuses it or sees it through. */
enum next_action inbound_serve(struct proxy_connection *connection, struct proxy_request *request);

/* The responses that the proxy makes itself. Each says why in its reason phrase, which
 * is all that many clients show of a refused CONNECT, and again in its body.
 *
 * `request` is NULL where none was read. Each returns whether the client may send another: only
 * if all of this one was read, and it was for no tunnel.
 */

/* Reports the verdict, and then answers with the status. */
bool respond_denial(struct proxy_connection *connection, const struct proxy_request *request,
                    llhttp_status_t status, const struct network_verdict *verdict);

/* Only the answer, for a verdict that has been reported. */
bool respond_verdict(struct proxy_connection *connection, const struct proxy_request *request,
                     llhttp_status_t status, const struct network_verdict *verdict);

/* For a failure of message.h or request.h: a denial with the status that fits its code. */
bool respond_malformed(struct proxy_connection *connection, const struct proxy_request *request,
                       const char *rule, const struct error *err);

/* For an upstream that failed, which is no denial: 504 for -ETIMEDOUT, and else 502. */
bool respond_upstream_failure(struct proxy_connection *connection,
                              const struct proxy_request *request, const struct error *err);

/* Ends the connection so that the last answer arrives: closing with bytes unread would reset it,
 * and many clients read nothing until they have sent their whole body. */
void respond_lingering_close(struct proxy_connection *connection);

/* Telling what a client speaks: CONNECT, whole URLs, TLS, HTTP, or something else. */

/* Serves the connection to its end. */
void detect_and_serve(struct proxy_connection *connection);
