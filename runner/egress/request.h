/* request.h - what a parsed request asks for, and the head that goes upstream in its place.
 *
 * These functions do no I/O, and are called in the order below. The text of a refusal may be shown
 * to the client and put in an event.
 *
 * Ownership: a request starts zeroed, and request_free() frees what it holds.
 * Locking:   only one thread may change a request.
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

	/* Set by request_parse_destination(). */
	const char *method;
	struct destination destination;
	bool host_has_port; /* the Host header has a port; a signature may cover it */
	struct buffer path; /* with its query, as it came; empty for CONNECT */
	bool upgrade;       /* it asks for a WebSocket */

	/* Set by request_inspect(). */
	bool inspected;
	struct http_target target;
	const char *override; /* the method that an override header names, or NULL */

	/* The whole body, if the caller has read it for the rules. */
	bool body_buffered;
	struct buffer body;
};

void request_free(struct proxy_request *request);

/* Finds where a request with a parsed head goes. `tunnel` is where its connection leads, or NULL if
 * it was sent to the proxy itself. Fails with -EACCES if it names two destinations, and with
 * -EINVAL if it is malformed. */
MUST_CHECK int request_parse_destination(struct proxy_request *request,
                                         const struct destination *tunnel, struct error *err);

/* Prepares a request for the rules: normalizes the target, and refuses what a server might take for
 * another request. Fails with -ENAMETOOLONG for a target past its limit, and otherwise with
 * -EACCES. */
MUST_CHECK int request_inspect(struct proxy_request *request, struct error *err);

/* Checks a body that the rules will read. Fails with -EACCES unless a server will read its bytes as
 * the rules do. */
MUST_CHECK int request_check_body(const struct proxy_request *request, struct error *err);

/* Gives the request in the form that the rules evaluate. The result points into the request. */
struct network_request request_to_network_request(const struct proxy_request *request);

/* Whether the upstream is asked to close after this request, and gets no other. Many servers leave
 * the body of a GET unread and take it for the next request, and an override leaves the method
 * uncertain. */
bool request_closes_upstream(const struct proxy_request *request);

/* Appends the head, and the body if it is buffered. Unless `secrets` is NULL, placeholders are
 * replaced and their values are added to `mask`. Fails with -EACCES for a secret that may not go to
 * the destination, and with -EMSGSIZE if the values make the head too large. */
MUST_CHECK int request_write(const struct proxy_request *request, const struct secrets *secrets,
                             struct mask *mask, struct buffer *out, struct error *err);

/* Rewrites the output of request_write() for an upstream proxy, which needs an absolute URL and the
 * header `lines`. Returns false when out of memory. */
MUST_CHECK bool request_to_absolute_form(const struct proxy_request *request, const char *lines,
                                         struct buffer *head);

#define AUTO_REQUEST CLEANUP(request_free)
