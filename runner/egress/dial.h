/* dial.h - connects to an upstream. Its name is resolved once, and only an address that the caller
 * has allowed is connected to.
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

	/* Called for each address before it is tried. The last address that it allows is the one in
	 * use. It isn't called for an address from network.hosts, which the operator chose, nor for
	 * a name that only the daemon's upstream proxy can resolve. */
	bool (*allow_address)(void *context, const struct sockaddr *address);
	void *context;

	/* Set by a caller that will write plain HTTP requests, which an upstream proxy expects
	 * without a tunnel; otherwise NULL. If the stream leads to such a proxy, this receives the
	 * header lines that each request needs, possibly "", and targets must be absolute. If not,
	 * it receives NULL. */
	const char **out_upstream_proxy_headers;
};

/* `hosts` maps the operator's names to addresses. `proxies` holds the daemon's "http_proxy",
 * "https_proxy" and "no_proxy", where set. Either may be NULL. */
MUST_CHECK int dialer_create(json_t *hosts, json_t *proxies, struct dialer **out_dialer,
                             struct error *err);

/* Opens a stream to the host, through a tunnel if there is an upstream proxy. Fails with -EACCES if
 * and only if no address was allowed, and with -ETIMEDOUT past the deadline. The error text may be
 * shown to the client. */
MUST_CHECK int dialer_connect(const struct dialer *dialer, const struct dial_params *dial,
                              int64_t deadline, struct stream **out_stream, struct error *err);
