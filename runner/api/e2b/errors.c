/* errors.c - turns a failure into each of the shapes by which the SDKs tell errors apart. */
#include "fs/base/path.h"
#include "runner/api/e2b/connectrpc.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/user.h"
#include "runner/job/lifecycle/lifetime.h"

enum {
	BAD_REQUEST = 400,
	UNAUTHORIZED = 401,
	FORBIDDEN = 403,
	NOT_FOUND = 404,
	NOT_OFFERED = 501,
	NOT_RUNNING = 502,
	BUSY = 503,
	NO_SPACE = 507,
};

/* Maps our HTTP status to Connect's error code, and to the status that Connect gives that code. */
static const struct connect_code {
	unsigned status, unary_status;
	const char *name;
} codes[] = {
	{ 400, 400, "invalid_argument" },    { 401, 401, "unauthenticated" },
	{ 403, 403, "permission_denied" },   { 404, 404, "not_found" },
	{ 409, 400, "failed_precondition" }, { 413, 400, "invalid_argument" },
	{ 415, 415, "invalid_argument" },    { 429, 429, "resource_exhausted" },
	{ 501, 501, "unimplemented" },       { 502, 502, "unavailable" },
	{ 503, 503, "unavailable" },         { 504, 504, "deadline_exceeded" },
	{ 507, 429, "resource_exhausted" },
};

static struct connect_code code_of(const struct http_error *mapped)
{
	if (mapped->error.code == EEXIST)
		return (struct connect_code){ .name = "already_exists", .unary_status = 409 };
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].status == mapped->status)
			return codes[i];
	return (struct connect_code){ .name = "internal", .unary_status = 500 };
}

/* Whether the failure means that the sandbox isn't running. ESRCH alone doesn't, since a job may
 * kill a process of ours and live on. */
static bool is_not_running(struct http_call *call, const struct error *failure)
{
	struct job_lifetime lifetime;
	if (failure->code != ESRCH || !call->job.volume)
		return failure->code == ESRCH;
	return jobs_get_lifetime(call->jobs, &call->job, &lifetime, NULL) < 0 || lifetime.is_paused;
}

/* Returns the status that the SDKs expect for an errno, where it differs from our own API's, or
 * else 0. */
static unsigned status_of(int code)
{
	switch (code) {
	case ENOTSUP:
		return NOT_OFFERED;
	case EDQUOT:
	case EFBIG:
		return NO_SPACE;
	case EROFS:
		return FORBIDDEN;
	case ENOTDIR:
	case ENOTEMPTY:
	case ENXIO:
		return BAD_REQUEST;
	default:
		return 0;
	}
}

static struct http_error map_error(struct http_call *call, const struct error *failure)
{
	struct error explained = *failure;
	bool is_gone = is_not_running(call, failure);
	if (is_gone && call->job.volume)
		IGNORE_RESULT(e2b_error_not_found(call, call->job.token, &call->job, &explained));
	else if (failure->code == EROFS)
		error_describe(&explained, EROFS, false,
		               "%s: write under " E2B_USER_HOME
		               " or /tmp, or list the place as read_write in the template's policy",
		               failure->text);
	unsigned status = is_gone ? NOT_RUNNING : status_of(failure->code);
	if (status)
		http_call_set_status(call, status);
	return http_call_map_error(call, &explained);
}

static int reply_plainly(struct http_call *call, const struct http_error *mapped)
{
	return http_call_reply_json(
		call, mapped->status,
		json_pack("{s:i, s:s}", "code", mapped->status, "message", mapped->error.text),
		NULL);
}

static int fail_api(struct http_call *call, const struct error *failure)
{
	struct http_error mapped = map_error(call, failure);
	if (mapped.status == NOT_RUNNING)
		mapped.status = NOT_FOUND;
	else if (failure->code == EAGAIN && !call->job.volume && call->body)
		mapped.status = BUSY;
	http_call_set_header(call, "Should-Retry", "false");
	return reply_plainly(call, &mapped);
}

static int fail_plainly(struct http_call *call, const struct error *failure)
{
	struct http_error mapped = map_error(call, failure);
	return reply_plainly(call, &mapped);
}

static json_t *describe(const struct http_error *mapped)
{
	return json_pack("{s:s, s:s}", "code", code_of(mapped).name, "message", mapped->error.text);
}

static int fail_unary(struct http_call *call, const struct error *failure)
{
	struct http_error mapped = map_error(call, failure);
	return http_call_reply_json(call, code_of(&mapped).unary_status, describe(&mapped), NULL);
}

json_t *e2b_stream_error(struct http_call *call, const struct error *failure)
{
	struct http_error mapped = map_error(call, failure);
	return json_pack("{s:o}", "error", describe(&mapped));
}

/* The SDKs read no body beside a stream's status, so an authenticated client gets its failure in a
 * frame. */
static int fail_stream(struct http_call *call, const struct error *failure)
{
	struct http_error mapped = map_error(call, failure);
	if (mapped.status == UNAUTHORIZED && !call->job.volume)
		return http_call_reply_json(call, mapped.status, describe(&mapped), NULL);
	return connectrpc_reply_frames(call, NULL, json_pack("{s:o}", "error", describe(&mapped)),
	                               NULL);
}

const struct http_dialect e2b_api_dialect = { e2b_auth_by_key, fail_api };
const struct http_dialect e2b_files_dialect = { e2b_auth_by_token_or_signature, fail_plainly,
	                                        .accepts_content_encoding = true };
const struct http_dialect e2b_health_dialect = { e2b_auth_by_token, fail_plainly };
const struct http_dialect e2b_unary_dialect = { e2b_auth_by_token, fail_unary,
	                                        .json_max = CONNECTRPC_MESSAGE_MAX };
const struct http_dialect e2b_stream_dialect = { e2b_auth_by_token, fail_stream };
