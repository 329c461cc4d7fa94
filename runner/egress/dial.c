#include "runner/egress/dial.h"

#include <netdb.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "runner/egress/upstream_proxy.h"

/* How long an address that doesn't answer holds up the next one. */
#define ATTEMPT_TIMEOUT (3 * SECOND)

struct dialer {
	json_t *hosts;
	struct upstream_proxy for_http, for_https;
	char *no_proxy;
};

int dialer_create(json_t *hosts, json_t *proxies, struct dialer **out_dialer, struct error *err)
{
	AUTO_FREE struct dialer *dialer = calloc(1, sizeof(*dialer));
	if (!dialer)
		return error_oom(err);
	int rc = upstream_proxy_parse("http_proxy", json_get_text(proxies, "http_proxy"),
	                              &dialer->for_http, err);
	if (rc == 0)
		rc = upstream_proxy_parse("https_proxy", json_get_text(proxies, "https_proxy"),
		                          &dialer->for_https, err);
	if (rc < 0)
		return rc;
	dialer->no_proxy = strdup(json_get_text_or_empty(proxies, "no_proxy"));
	if (!dialer->no_proxy)
		return error_oom(err);
	dialer->hosts = json_incref(hosts);
	*out_dialer = TAKE(dialer);
	return 0;
}

static void addresses_free(struct addrinfo **addresses)
{
	if (*addresses)
		freeaddrinfo(*addresses);
}

#define AUTO_ADDRESSES CLEANUP(addresses_free)

static int resolve(const char *host, uint16_t port, struct addrinfo **out_addresses,
                   struct error *err)
{
	char service[8];
	(void)snprintf(service, sizeof(service), "%u", port);
	struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	int code = getaddrinfo(host, service, &hints, out_addresses);
	return code ? error_msg(err, EHOSTUNREACH, "resolve %s: %s", host, gai_strerror(code)) : 0;
}

static int connect_to(const struct addrinfo *address, int64_t deadline, struct stream **out_stream)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	AUTO_STREAM struct stream *stream = NULL;
	int rc = stream_open(fd, &stream, NULL);
	if (rc < 0)
		return rc;
	if (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)
		return -errno;
	rc = stream_wait(&(struct stream_interest){ stream, .write = true }, 1, deadline);
	if (rc < 0)
		return rc;
	int code = 0;
	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) }) < 0)
		return -errno;
	if (code == 0)
		*out_stream = TAKE(stream);
	return -code;
}

static int deny_address(const struct dial_params *dial, struct error *err)
{
	return error_msg(err, EACCES, "%s has an address that the policy doesn't grant",
	                 dial->host);
}

/* Tries each address of the host in turn. `checked` has the callback that must allow an address,
 * and is NULL where the operator chose the host. */
static int connect_directly(const struct dialer *dialer, const char *host, uint16_t port,
                            const struct dial_params *checked, int64_t deadline,
                            struct stream **out_stream, struct error *err)
{
	AUTO_ADDRESSES struct addrinfo *addresses = NULL;
	int rc = resolve(json_get_text(dialer->hosts, host) ?: host, port, &addresses, err);
	if (rc < 0)
		return rc;
	for (const struct addrinfo *each = addresses; each; each = each->ai_next) {
		if (checked && !checked->allow_address(checked->context, each->ai_addr))
			continue;
		int64_t attempt_deadline = each->ai_next ? clock_steady() + ATTEMPT_TIMEOUT : NEVER;
		rc = connect_to(each, MIN(attempt_deadline, deadline), out_stream);
		if (rc == 0)
			return 0;
	}
	if (rc == 0 && checked)
		return deny_address(checked, err);
	/* A firewall's EACCES must not be mistaken for a denial by the policy. */
	return error_set(err, rc == -EACCES ? EPERM : -rc, "connect to %s port %u", host, port);
}

/* An upstream proxy is given the name, since that is what it filters by, and may choose any
 * address. So every address that the name resolves to here must be allowed. */
static int check_all_addresses(const struct dial_params *dial, struct error *err)
{
	AUTO_ADDRESSES struct addrinfo *addresses = NULL;
	if (resolve(dial->host, dial->port, &addresses, NULL) < 0)
		return 0;
	for (const struct addrinfo *each = addresses; each; each = each->ai_next)
		if (!dial->allow_address(dial->context, each->ai_addr))
			return deny_address(dial, err);
	return 0;
}

static int connect_through(const struct dialer *dialer, const struct upstream_proxy *upstream_proxy,
                           const struct dial_params *dial, int64_t deadline,
                           struct stream **out_stream, struct error *err)
{
	AUTO_STREAM struct stream *stream = NULL;
	int rc = check_all_addresses(dial, err);
	if (rc < 0)
		return rc;
	rc = connect_directly(dialer, upstream_proxy->host, upstream_proxy->port, NULL, deadline,
	                      &stream, err);
	if (rc < 0)
		return error_wrap(err, rc, "reach the daemon's %s", upstream_proxy->variable);
	if (dial->out_upstream_proxy_headers)
		*dial->out_upstream_proxy_headers = upstream_proxy->headers;
	else
		rc = upstream_proxy_tunnel(upstream_proxy, stream, dial->host, dial->port, deadline,
		                           err);
	if (rc == 0)
		*out_stream = TAKE(stream);
	return rc;
}

int dialer_connect(const struct dialer *dialer, const struct dial_params *dial, int64_t deadline,
                   struct stream **out_stream, struct error *err)
{
	if (dial->out_upstream_proxy_headers)
		*dial->out_upstream_proxy_headers = NULL;
	bool is_operator_host = json_get_text(dialer->hosts, dial->host);
	const struct upstream_proxy *upstream_proxy =
		dial->out_upstream_proxy_headers || dial->port == 80 ? &dialer->for_http
								     : &dialer->for_https;
	if (!is_operator_host && upstream_proxy->variable &&
	    !upstream_proxy_is_bypassed(dialer->no_proxy, dial->host, dial->port))
		return connect_through(dialer, upstream_proxy, dial, deadline, out_stream, err);
	return connect_directly(dialer, dial->host, dial->port, is_operator_host ? NULL : dial,
	                        deadline, out_stream, err);
}
