/* lifecycle.c - the calls that connect to a sandbox, set its lifetime, pause it and kill it. */
#include "runner/api/e2b/internal.h"

#include "fs/base/json.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/api/http/call.h"
#include "runner/job/lifecycle/lifetime.h"

/* A paused sandbox keeps its memory and its place among the running jobs, so a forgotten one has to
 * end. */
#define PAUSED_LIFETIME (7 * LIFETIME_MAX)

int e2b_field_lifetime(const json_t *value, void *place, struct error *err)
{
	json_int_t seconds = json_integer_value(value);
	if (!json_is_integer(value) || seconds < 0 || seconds > LIFETIME_MAX / SECOND)
		return error_msg(err, EINVAL,
		                 "must be whole seconds up to %jd, which is a day: set it again "
		                 "to keep a sandbox for longer",
		                 (intmax_t)(LIFETIME_MAX / SECOND));
	*(int64_t *)place = MAX(seconds * SECOND, 1);
	return 0;
}

static int field_memory(const json_t *value, void *place, struct error *err)
{
	bool keeps_memory = true;
	int rc = json_field_flag(value, &keeps_memory, err);
	return rc < 0 || keeps_memory
	               ? rc
	               : error_msg(err, ENOTSUP, "a paused sandbox always keeps its processes");
}

static const struct json_field fields[] = {
	{ "timeout", 0, e2b_field_lifetime },
	{ "memory", 0, field_memory },
	{ "autoPause", 0, e2b_field_unsupported },
	E2B_FIELDS_END,
};

int e2b_reply_connection_info(struct http_call *call, unsigned status, struct error *err)
{
	struct e2b_sandboxes *sandboxes = e2b_of(call)->sandboxes;
	struct e2b_token token;
	AUTO_JSON json_t *info = sandboxes_static_info(sandboxes, &call->job);
	int rc = sandboxes_issue_token(sandboxes, &call->job, call->key.id, &token, err);
	if (rc < 0)
		return rc;
	bool is_public = json_get_flag(json_object_get(info, "network"), "allowPublicTraffic");
	return http_call_reply_json(
		call, status,
		json_pack("{s:s, s:O, s:O, s:O, s:s, s:s*, s:s}", "sandboxID", call->job.token,
	                  "templateID", json_object_get(info, "templateID"), "clientID",
	                  json_object_get(info, "clientID"), "envdVersion",
	                  json_object_get(info, "envdVersion"), "envdAccessToken", token.text,
	                  "trafficAccessToken", is_public ? NULL : token.traffic, "domain",
	                  http_call_port_origin(call).authority),
		err);
}

static int reply_done(struct http_call *call, struct error *err)
{
	return http_call_reply_bytes(call, 204, NULL, NULL, 0, err);
}

int e2b_connect(struct http_call *call, struct error *err)
{
	int64_t lifetime = E2B_DEFAULT_LIFETIME;
	int rc = json_fields_read(call->body, fields, &lifetime, err)
	                 ?: jobs_resume(call->jobs, &call->job, lifetime, err);
	if (rc != -EALREADY)
		return rc ?: e2b_reply_connection_info(call, 201, err);
	return jobs_extend_lifetime(call->jobs, &call->job, lifetime, err)
	               ?: e2b_reply_connection_info(call, 200, err);
}

int e2b_set_timeout(struct http_call *call, struct error *err)
{
	int64_t lifetime = 0;
	int rc = json_fields_read(call->body, fields, &lifetime, err);
	if (rc == 0 && !lifetime)
		rc = error_msg(err, EINVAL, "timeout: is required");
	rc = rc ?: jobs_set_lifetime(call->jobs, &call->job, lifetime, err);
	return rc ?: reply_done(call, err);
}

int e2b_pause(struct http_call *call, struct error *err)
{
	int64_t unused;
	int rc = json_fields_read(call->body, fields, &unused, err)
	                 ?: jobs_pause(call->jobs, &call->job, PAUSED_LIFETIME, err);
	if (rc == -EALREADY)
		http_call_set_status(call, 409);
	return rc ?: reply_done(call, err);
}

int e2b_kill(struct http_call *call, struct error *err)
{
	struct job *job = job_get(call->jobs, &call->job);
	job_finish(job);
	int rc = http_call_wait_for_stage(call, job, STAGE_FINISHED, NEVER, err);
	job_release(job);
	return rc ?: reply_done(call, err);
}
