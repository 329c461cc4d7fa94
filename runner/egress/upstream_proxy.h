/* upstream_proxy.h - a proxy that the daemon's own environment names, through which upstreams are
 * reached.
 *
 * Locking: an upstream_proxy never changes once it is parsed, so any thread may read it.
 */
#pragma once

#include "runner/egress/mask.h"
#include "runner/egress/stream.h"
#include "runner/policy/host.h"

/* A zeroed struct stands for no proxy. */
struct upstream_proxy {
	const char *variable; /* the environment variable that named it, for errors */
	char host[HOST_SIZE];
	uint16_t port;
	char headers[4096]; /* the header lines that each request to it needs */
};

/* `url` is [http://][USER[:PASSWORD]@]HOST[:PORT], or NULL or "" for none. No error quotes it. */
MUST_CHECK int upstream_proxy_parse(const char *variable, const char *url,
                                    struct upstream_proxy *out_upstream_proxy, struct error *err);

/* Whether a no_proxy list has the host: "*", a name with all below it, an address or a range. A
 * name or an address may have a port. */
bool upstream_proxy_is_bypassed(const char *no_proxy, const char *host, uint16_t port);

/* Sends CONNECT to the proxy, to which `stream` leads, and reads its response. */
MUST_CHECK int upstream_proxy_tunnel(const struct upstream_proxy *upstream_proxy,
                                     struct stream *stream, const char *host, uint16_t port,
                                     int64_t deadline, struct error *err);

/* Adds to `mask` the credentials in a proxy's `headers`, which the proxy repeats in a response to
 * TRACE and perhaps in an error page. Returns false when out of memory. */
MUST_CHECK bool upstream_proxy_mask_credentials(const char *headers, struct mask *mask);
