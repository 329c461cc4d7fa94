/* session.c - the routes that turn a browser's key into a cookie, and /healthz. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/http/internal.h"

#define DAY (24 * 60 * 60 * SECOND)
#define SIGN_IN_LIFETIME (7 * DAY)
#define COOKIE_LIFETIME_MAX (30 * DAY)

static void set_cookie(struct http_call *call, const char *secret, int64_t lifetime)
{
	struct http_cookie cookie = access_cookie(REQUEST_STATE_OF(call));
	http_call_set_header(call, "Set-Cookie",
	                     "%s=%s; Path=/; Max-Age=%jd; HttpOnly; SameSite=Strict%s", cookie.name,
	                     secret, (intmax_t)(lifetime / SECOND),
	                     cookie.is_secure ? "; Secure" : "");
}

static int redirect(struct http_call *call, const char *location, struct error *err)
{
	http_call_set_header(call, "Location", "%s", location);
	return http_call_reply_bytes(call, MHD_HTTP_SEE_OTHER, NULL, NULL, 0, err);
}

static int redeem_ticket(struct http_call *call, struct error *err)
{
	struct ticket ticket;
	/* A client that merely checks a link mustn't use its ticket up. */
	if (call->is_head)
		return redirect(call, "/", err);
	if (!tickets_redeem(REQUEST_STATE_OF(call)->server->tickets,
	                    http_call_query(call, "ticket", 0) ?: "", &ticket))
		return redirect(call, "/#/signin?failed", err);

	struct api_key key;
	char secret[KEY_SECRET_SIZE];
	struct api_key_params params = { ticket.tenant, SIGN_IN_LIFETIME, "sign-in",
		                         .is_sign_in = true };
	int rc = jobs_create_key(call->jobs, &params, &key, secret, err);
	if (rc < 0)
		return rc;
	set_cookie(call, secret, SIGN_IN_LIFETIME);
	return redirect(call, "/", err);
}

static int reply_with_key(struct http_call *call, const struct api_key *key, struct error *err)
{
	struct short_text expiry = time_format(key->expires_at);
	return http_call_reply_json(call, MHD_HTTP_OK,
	                            json_pack("{s:s, s:s, s:s?}", "tenant", key->tenant, "key_id",
	                                      key->id, "expires_at",
	                                      key->expires_at == NEVER ? NULL : expiry.text),
	                            err);
}

static int show_session(struct http_call *call, struct error *err)
{
	return reply_with_key(call, &call->key, err);
}

static int sign_in(struct http_call *call, struct error *err)
{
	const char *given = json_get_text(call->body, "key");
	int rc = access_check_origin(REQUEST_STATE_OF(call), err);
	if (rc < 0)
		return rc;
	if (access_cookie(REQUEST_STATE_OF(call)).is_secure &&
	    !text_starts(http_call_header(call, "Origin"), "https:"))
		return error_msg(err, EACCES,
		                 "this host is so near to port_domain that a job could set its "
		                 "cookie: use TLS, or another domain for one of the two");
	if (!given)
		return error_msg(err, EINVAL, "key: must be a string");
	AUTO_FREE char *secret = access_trim_key(given);
	if (!secret)
		return error_oom(err);
	struct api_key key;
	rc = access_map_key_error(REQUEST_STATE_OF(call),
	                          jobs_check_key(call->jobs, secret, &key, err));
	if (rc < 0)
		return rc;
	set_cookie(call, secret, MIN(key.expires_at - clock_wall(), COOKIE_LIFETIME_MAX));
	return reply_with_key(call, &key, err);
}

static int revoke_own_key(struct http_request_state *request_state, struct error *err)
{
	const char *id = request_state->call.key.id;
	int rc = jobs_revoke_key(request_state->call.jobs, id, err);
	if (rc < 0)
		return rc;
	/* Untie this connection from the key first, or it would be disconnected with the others. */
	http_connection_end_request(request_state->connection);
	http_connections_disconnect_key(request_state->server->connections, id);
	return 0;
}

static int sign_out(struct http_call *call, struct error *err)
{
	int rc = call->key.is_sign_in ? revoke_own_key(REQUEST_STATE_OF(call), err) : 0;
	if (rc < 0)
		return rc;
	set_cookie(call, "", 0);
	return http_call_reply_bytes(call, MHD_HTTP_NO_CONTENT, NULL, NULL, 0, err);
}

static int report_health(struct http_call *call, struct error *err)
{
	if (jobs_status(call->jobs).store_fault.code)
		return http_call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, err,
		                      "the store is full or can't be written: see 'jobfs status'");
	return http_call_reply_json(call, MHD_HTTP_OK, json_pack("{s:s}", "status", "ok"), err);
}

const struct http_route session_routes[] = {
	{ "GET", "/healthz", report_health, .is_public = true },
	{ "GET", "/signin", redeem_ticket, .is_public = true },
	{ "GET", "/v1/session", show_session },
	{ "POST", "/v1/session", sign_in, BODY_JSON, .is_public = true },
	{ "DELETE", "/v1/session", sign_out },
	{ 0 },
};
