/* internal.h - an admitted request on its way up, and its response on the way down. */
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

/* From a client's next request to the rules' verdict, and on to its exchange. */

/* Reads a head into a zeroed request. It must be whole by the deadline, however it trickles in. */
MUST_CHECK int admission_read_head(struct connection *connection, struct request *request,
                                   int64_t deadline, struct error *err);

/* Reads and locates the next request, and aims the connection there; `tunnel` is as for
 * request_locate(). False if there is none or it was refused, and then `out_sequel` is written. */
bool admission_receive(struct connection *connection, const struct place *tunnel,
                       struct request *request, enum sequel *out_sequel);

/* Judges a request other than CONNECT, and refuses it or sees it through. */
enum sequel admission_serve(struct connection *connection, struct request *request);

/* The responses that the proxy makes itself. Each says why in its reason phrase, which
 * is all that many clients show of a refused CONNECT, and again in its body.
 *
 * `request` is NULL where none was read. Each returns whether the client may send another: only
 * if all of this one was read, and it was for no tunnel.
 */

/* Reports the verdict, and then answers with the status. */
bool answer_denial(struct connection *connection, const struct request *request,
                   enum http_status status, const struct network_verdict *verdict);

/* Only the answer, for a verdict that has been reported. */
bool answer_verdict(struct connection *connection, const struct request *request,
                    enum http_status status, const struct network_verdict *verdict);

/* For a failure of message.h or request.h: a denial with the status that fits its code. */
bool answer_malformed(struct connection *connection, const struct request *request,
                      const char *rule, const struct error *err);

/* For an upstream that failed, which is no denial: 504 for -ETIMEDOUT, and else 502. */
bool answer_failure(struct connection *connection, const struct request *request,
                    const struct error *err);

/* Ends the connection so that the last answer arrives: closing with bytes unread would reset it,
 * and many clients read nothing until they have sent their whole body. */
void answer_no_more(struct connection *connection);

/* Telling what a client speaks: CONNECT, whole URLs, TLS, HTTP, or something else. */

/* Serves the connection to its end. */
void triage_serve(struct connection *connection);
