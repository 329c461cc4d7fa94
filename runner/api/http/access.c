/* access.c - authenticates a request, and checks that the job that it names belongs to its
 * tenant. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "runner/api/http/internal.h"
#include "runner/api/http/passthrough.h"

#define BEARER "Bearer "

char *access_trim_key(const char *text)
{
	static const char space[] = " \t\r\n";
	text += strspn(text, space);
	size_t size = strlen(text);
	while (size > 0 && strchr(space, text[size - 1]))
		size--;
	return strndup(text, size);
}

/* The cookie's name has our port, since browsers don't separate cookies by port. */
struct http_cookie access_cookie(const struct http_request_state *request_state)
{
	const struct http_call *call = &request_state->call;
	bool shares_cookies = port_domain_shares_cookies(&call->settings->port_domain,
	                                                 http_call_header(call, "Host"));
	struct http_cookie cookie = { .is_secure =
		                              shares_cookies || request_state->server->is_tls };
	(void)snprintf(cookie.name, sizeof(cookie.name), "%s" COOKIE_PREFIX "%u",
	               shares_cookies ? COOKIE_HOST_PREFIX : "", request_state->server->port);
	return cookie;
}

static const char *key_in_headers(const struct http_call *call)
{
	const char *given = http_call_header(call, "Authorization");
	if (!given || !text_starts_any_case(given, BEARER))
		return http_call_header(call, "X-API-Key");
	return given + strlen(BEARER);
}

static const char *key_in_cookie(const struct http_request_state *request_state)
{
	return MHD_lookup_connection_value(request_state->mhd_connection, MHD_COOKIE_KIND,
	                                   access_cookie(request_state).name);
}

/* A reverse proxy may add TLS, so without TLS of our own we accept either scheme. */
static bool is_our_origin(const struct http_request_state *request_state, const char *origin)
{
	const char *host = http_call_header(&request_state->call, "Host");
	size_t scheme = strspn(origin, "htps");
	bool is_secure = text_starts(origin, "https:");
	return host && strncmp(origin + scheme, "://", 3) == 0 &&
	       (is_secure || !request_state->server->is_tls) &&
	       strcasecmp(origin + scheme + 3, host) == 0;
}

int access_check_origin(struct http_request_state *request_state, struct error *err)
{
	if (is_our_origin(request_state, http_call_header(&request_state->call, "Origin") ?: ""))
		return 0;
	return error_msg(err, EACCES,
	                 "Origin: must be this server's own, as its Host header names it, for a "
	                 "change that is made with the cookie");
}

int access_map_key_error(struct http_request_state *request_state, int rc)
{
	if (rc == -ENOKEY || rc == -EKEYREJECTED || rc == -EKEYEXPIRED || rc == -EKEYREVOKED) {
		http_call_set_status(&request_state->call, MHD_HTTP_UNAUTHORIZED);
		http_call_set_header(&request_state->call, "WWW-Authenticate", "Bearer");
	}
	return rc;
}

int http_call_authenticate(struct http_call *call, http_key_check_fn *check, const char *text,
                           struct error *err)
{
	struct http_request_state *request_state = REQUEST_STATE_OF(call);
	AUTO_FREE char *trimmed = access_trim_key(text);
	if (!trimmed)
		return error_oom(err);
	return access_map_key_error(
		request_state, http_connection_authenticate(request_state->connection, call->jobs,
	                                                    check, trimmed, &call->key, err));
}

static int authenticate(struct http_request_state *request_state, struct error *err)
{
	struct http_call *call = &request_state->call;
	const char *given = key_in_headers(call);
	const char *secret = given ?: key_in_cookie(request_state);
	if (!secret)
		return access_map_key_error(
			request_state,
			error_msg(err, ENOKEY,
		                  "send a key in 'Authorization: Bearer' or in 'X-API-Key'; "
		                  "'jobfs key create' makes one"));
	int rc = http_call_authenticate(call, jobs_check_key, secret, err);
	if (rc < 0 || given || strcmp(request_state->route->method, "GET") == 0)
		return rc;
	return access_check_origin(request_state, err);
}

int access_authorize(struct http_request_state *request_state, struct error *err)
{
	struct http_call *call = &request_state->call;
	if (request_state->route->is_public)
		return 0;
	if (request_state->route->dialect)
		return request_state->route->dialect->authenticate(call, err);
	int rc = authenticate(request_state, err);
	const char *id = http_call_parameter(call, "id");
	if (rc < 0 || !id)
		return rc;
	/* An EventSource reconnects by itself, and would get the middle of a newer job's events. */
	if (strcmp(id, "latest") == 0 && *(http_call_header(call, "Last-Event-ID") ?: ""))
		return error_msg(err, EINVAL,
		                 "Last-Event-ID: resume a stream by its job's id, since 'latest' "
		                 "may stand for another job by now");
	return jobs_find_for_tenant(call->jobs, call->key.tenant, id, &call->job, err);
}
