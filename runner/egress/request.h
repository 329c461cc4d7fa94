/* request.h - what a parsed request asks for, and the head that goes upstream in its place.
 *
 * Pure. The steps come in the order below. A refusal's text is fit for the client and for an event.
 *
 * Ownership: a request starts zeroed, and request_free() ends it.
 */
#pragma once

#include "runner/egress/http_message.h"
#include "runner/egress/secrets.h"
#include "runner/policy/network.h"

enum {
	HTTP_PORT = 80,
	HTTPS_PORT = 443,
};

struct destination {
	char host[HOST_SIZE]; /* normalized */
	uint16_t port;
	bool tls;
};

struct proxy_request {
	struct http_message message;

	/* From request_parse_destination(). */
	const char *method;
	struct destination destination;
	bool host_has_port; /* whether Host does, which a signature may cover */
	struct buffer path; /* with its query, as it came; empty for CONNECT */
	bool upgrade;       /* to a WebSocket */

	/* From request_inspect(). */
	bool inspected;
	struct http_target target;
	const char *override; /* the method that a header asks the server to take it for, or NULL */

	/* All of the body, where the caller has read it for the rules' sake. */
	bool body_buffered;
	struct buffer body;
};

void request_free(struct proxy_request *request);

/* Once the head is whole: finds where the request goes. `tunnel` is where its connection leads, or
 * NULL if it came to the proxy itself. -EACCES if it names two places, and else -EINVAL. */
MUST_CHECK int request_parse_destination(struct proxy_request *request,
                                         const struct destination *tunnel, struct error *err);

/* For a request that rules will judge: normalizes the target, and refuses what a server might take
 * for another request. -ENAMETOOLONG for a target past its limit, and else -EACCES. */
MUST_CHECK int request_inspect(struct proxy_request *request, struct error *err);

/* For a body that rules will judge: -EACCES unless a server will read its bytes as they do. */
MUST_CHECK int request_check_body(const struct proxy_request *request, struct error *err);

/* What the rules are asked. It points into the request. */
struct network_request request_to_network_request(const struct proxy_request *request);

/* Whether its upstream is asked to close, and gets no other request. Many servers leave the body of
 * a GET unread and take it for the next request, and an override leaves open which method it is. */
bool request_closes_upstream(const struct proxy_request *request);

/* Appends the head, and the body if the request holds it. Placeholders are swapped unless `secrets`
 * is NULL, and `mask` learns the values. -EACCES for one that may not go there, and
 * -EMSGSIZE if they make the head too large. */
MUST_CHECK int request_write(const struct proxy_request *request, const struct secrets *secrets,
                             struct mask *mask, struct buffer *out, struct error *err);

/* Makes what request_write() gave fit for another proxy, which wants a whole URL and these header
 * lines. False when out of memory. */
MUST_CHECK bool request_to_absolute_form(const struct proxy_request *request, const char *lines,
                                         struct buffer *head);

#define AUTO_REQUEST CLEANUP(request_free)
