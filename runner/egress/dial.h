/* dial.h - reaching an upstream: its name is resolved once, and only an address that the caller
 * has admitted is connected to.
 *
 * Ownership: a dialer lasts as long as the process.
 * Locking:   any thread may call.
 */
#pragma once

#include <jansson.h>
#include <sys/socket.h>

#include "runner/egress/stream.h"

struct dialer;

struct dial_params {
	const char *host; /* in lower case; a name, or an address without brackets */
	uint16_t port;

	/* Asked about each address before it is tried; the last one admitted is the one in use. Not
	 * asked about an address from network.hosts, which the operator chose, nor for a name that
	 * only the daemon's upstream proxy can resolve. */
	bool (*allow_address)(void *context, const struct sockaddr *address);
	void *context;

	/* For a caller that will write plain HTTP requests, which upstream proxies expect without a
	 * tunnel; else NULL. Where the stream leads to one, this gets the header lines that each
	 * request needs, maybe "", and targets must be absolute. Otherwise it gets NULL. */
	const char **out_upstream_proxy_headers;
};

/* `hosts` maps the operator's names to addresses. `proxies` holds the daemon's "http_proxy",
 * "https_proxy" and "no_proxy", where set. Either may be NULL. */
MUST_CHECK int dialer_create(json_t *hosts, json_t *proxies, struct dialer **out_dialer,
                             struct error *err);

/* The stream leads to the host itself, by a tunnel if there is an upstream proxy. -EACCES if and
 * only if no address was admitted; -ETIMEDOUT past the deadline. The text is fit for the client. */
MUST_CHECK int dialer_connect(const struct dialer *dialer, const struct dial_params *dial,
                              int64_t deadline, struct stream **out_stream, struct error *err);
