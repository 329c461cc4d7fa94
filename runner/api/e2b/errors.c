/* A failure in each of the shapes that the SDKs tell errors apart by. */
#include "fs/base/path.h"
#include "runner/api/e2b/connectrpc.h"
#include "runner/api/e2b/internal.h"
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

/* Connect's name for a status, and its own status for that name. */
static const struct code {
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

static struct code code_of(const struct http_error *refusal)
{
	if (refusal->error.code == EEXIST)
		return (struct code){ .name = "already_exists", .unary_status = 409 };
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (codes[i].status == refusal->status)
			return codes[i];
	return (struct code){ .name = "internal", .unary_status = 500 };
}

/* A job may also kill a process of ours, and live on. */
static bool is_absent(struct http_call *call, const struct error *failure)
{
	struct job_lifetime tenure;
	if (failure->code != ESRCH || !call->job.volume)
		return failure->code == ESRCH;
	return jobs_get_lifetime(call->jobs, &call->job, &tenure, NULL) < 0 || tenure.is_paused;
}

/* Where the SDKs' classes of error don't go by our own statuses; else 0. */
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

static struct http_error judge(struct http_call *call, const struct error *failure)
{
	struct error told = *failure;
	bool absent = is_absent(call, failure);
	if (absent && call->job.volume)
		IGNORE_RESULT(e2b_error_not_found(call, call->job.token, &call->job, &told));
	else if (failure->code == EROFS)
		error_describe(&told, EROFS, false,
		               "%s: write under " HOME_USER_DIR
		               " or /tmp, or list the place as read_write in the template's policy",
		               failure->text);
	unsigned status = absent ? NOT_RUNNING : status_of(failure->code);
	if (status)
		http_call_set_status(call, status);
	return http_call_map_error(call, &told);
}

static int reply_plainly(struct http_call *call, const struct http_error *refusal)
{
	return http_call_reply_json(
		call, refusal->status,
		json_pack("{s:i, s:s}", "code", refusal->status, "message", refusal->error.text),
		NULL);
}

static int fail_control(struct http_call *call, const struct error *failure)
{
	struct http_error refusal = judge(call, failure);
	if (refusal.status == NOT_RUNNING)
		refusal.status = NOT_FOUND;
	else if (failure->code == EAGAIN && !call->job.volume && call->body)
		refusal.status = BUSY;
	http_call_set_header(call, "Should-Retry", "false");
	return reply_plainly(call, &refusal);
}

static int fail_plainly(struct http_call *call, const struct error *failure)
{
	struct http_error refusal = judge(call, failure);
	return reply_plainly(call, &refusal);
}

static json_t *describe(const struct http_error *refusal)
{
	return json_pack("{s:s, s:s}", "code", code_of(refusal).name, "message",
	                 refusal->error.text);
}

static int fail_unary(struct http_call *call, const struct error *failure)
{
	struct http_error refusal = judge(call, failure);
	return http_call_reply_json(call, code_of(&refusal).unary_status, describe(&refusal), NULL);
}

json_t *e2b_stream_error(struct http_call *call, const struct error *failure)
{
	struct http_error refusal = judge(call, failure);
	return json_pack("{s:o}", "error", describe(&refusal));
}

/* The SDKs read no body beside a stream's status, so whoever was admitted gets a frame. */
static int fail_stream(struct http_call *call, const struct error *failure)
{
	struct http_error refusal = judge(call, failure);
	if (refusal.status == UNAUTHORIZED && !call->job.volume)
		return http_call_reply_json(call, refusal.status, describe(&refusal), NULL);
	return connectrpc_reply_frames(call, NULL, json_pack("{s:o}", "error", describe(&refusal)),
	                               NULL);
}

const struct http_dialect e2b_api_dialect = { e2b_auth_by_key, fail_control };
const struct http_dialect e2b_files_dialect = { e2b_auth_by_token_or_signature, fail_plainly,
	                                        .accepts_content_encoding = true };
const struct http_dialect e2b_health_dialect = { e2b_auth_by_token, fail_plainly };
const struct http_dialect e2b_unary_dialect = { e2b_auth_by_token, fail_unary,
	                                        .json_max = CONNECTRPC_MESSAGE_MAX };
const struct http_dialect e2b_stream_dialect = { e2b_auth_by_token, fail_stream };
