/* access.c - whose request it is, and whether the job that it names is theirs. */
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

/* Its name has our port, since a browser's cookies know none. */
struct cookie access_cookie(const struct visit *visit)
{
	const struct call *call = &visit->call;
	bool is_near = port_domain_is_near(&call->settings->port_domain, call_header(call, "Host"));
	struct cookie cookie = { .is_secure = is_near || visit->premises->is_tls };
	(void)snprintf(cookie.name, sizeof(cookie.name), "%s" COOKIE_PREFIX "%u",
	               is_near ? HOST_ONLY : "", visit->premises->port);
	return cookie;
}

static const char *key_in_headers(const struct call *call)
{
	const char *given = call_header(call, "Authorization");
	if (!given || !text_starts_any_case(given, BEARER))
		return call_header(call, "X-API-Key");
	return given + strlen(BEARER);
}

static const char *key_in_cookie(const struct visit *visit)
{
	return MHD_lookup_connection_value(visit->connection, MHD_COOKIE_KIND,
	                                   access_cookie(visit).name);
}

/* A proxy in front may speak TLS where we don't, so only then is either scheme ours. */
static bool is_our_origin(const struct visit *visit, const char *origin)
{
	const char *host = call_header(&visit->call, "Host");
	size_t scheme = strspn(origin, "htps");
	bool is_secure = text_starts(origin, "https:");
	return host && strncmp(origin + scheme, "://", 3) == 0 &&
	       (is_secure || !visit->premises->is_tls) &&
	       strcasecmp(origin + scheme + 3, host) == 0;
}

int access_check_origin(struct visit *visit, struct error *err)
{
	if (is_our_origin(visit, call_header(&visit->call, "Origin") ?: ""))
		return 0;
	return error_say(err, EACCES,
	                 "Origin: must be this server's own, as its Host header names it, for a "
	                 "change that is made with the cookie");
}

int access_judge(struct visit *visit, int rc)
{
	if (rc == -ENOKEY || rc == -EKEYREJECTED || rc == -EKEYEXPIRED || rc == -EKEYREVOKED) {
		call_set_status(&visit->call, MHD_HTTP_UNAUTHORIZED);
		call_set_header(&visit->call, "WWW-Authenticate", "Bearer");
	}
	return rc;
}

int call_admit(struct call *call, key_check *check, const char *text, struct error *err)
{
	struct visit *visit = VISIT_OF(call);
	AUTO_FREE char *bare = access_trim_key(text);
	if (!bare)
		return error_oom(err);
	return access_judge(visit,
	                    peer_admit(visit->peer, call->jobs, check, bare, &call->key, err));
}

static int authenticate(struct visit *visit, struct error *err)
{
	struct call *call = &visit->call;
	const char *given = key_in_headers(call);
	const char *secret = given ?: key_in_cookie(visit);
	if (!secret)
		return access_judge(
			visit, error_say(err, ENOKEY,
		                         "send a key in 'Authorization: Bearer' or in 'X-API-Key'; "
		                         "'jobfs key create' makes one"));
	int rc = call_admit(call, jobs_check_key, secret, err);
	if (rc < 0 || given || strcmp(visit->route->method, "GET") == 0)
		return rc;
	return access_check_origin(visit, err);
}

int access_admit(struct visit *visit, struct error *err)
{
	struct call *call = &visit->call;
	if (visit->route->is_public)
		return 0;
	if (visit->route->dialect)
		return visit->route->dialect->admit(call, err);
	int rc = authenticate(visit, err);
	const char *id = call_parameter(call, "id");
	if (rc < 0 || !id)
		return rc;
	/* An EventSource reconnects by itself, and would get the middle of a newer job's events. */
	if (strcmp(id, "latest") == 0 && *(call_header(call, "Last-Event-ID") ?: ""))
		return error_say(err, EINVAL,
		                 "Last-Event-ID: resume a stream by its job's id, since 'latest' "
		                 "may stand for another job by now");
	return jobs_find_for(call->jobs, call->key.tenant, id, &call->job, err);
}
