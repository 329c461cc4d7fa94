/* Keeping a sandbox: connecting, its lifetime, pausing and killing it. */
#include "runner/api/e2b/internal.h"

#include "fs/base/json.h"
#include "runner/job/lifecycle/lifetime.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/api/http/call.h"

/* It keeps its memory and its place among the running jobs, so a forgotten one has to end. */
#define PAUSED_LIFETIME (7 * LIFETIME_MAX)

int field_lifetime(const json_t *value, void *place, struct error *err)
{
	json_int_t seconds = json_integer_value(value);
	if (!json_is_integer(value) || seconds < 0 || seconds > LIFETIME_MAX / SECOND)
		return error_say(err, EINVAL,
		                 "must be whole seconds up to %jd, which is a day: set it again "
		                 "to keep a sandbox for longer",
		                 (intmax_t)(LIFETIME_MAX / SECOND));
	*(int64_t *)place = MAX(seconds * SECOND, 1);
	return 0;
}

static int field_memory(const json_t *value, void *place, struct error *err)
{
	bool keeps_memory = true;
	int rc = field_flag(value, &keeps_memory, err);
	return rc < 0 || keeps_memory
	               ? rc
	               : error_say(err, ENOTSUP, "a paused sandbox always keeps its processes");
}

static const struct field fields[] = {
	{ "timeout", 0, field_lifetime },
	{ "memory", 0, field_memory },
	{ "autoPause", 0, field_unoffered },
	MESSAGE_END,
};

int reply_handle(struct call *call, unsigned status, struct error *err)
{
	struct sandboxes *sandboxes = call->e2b->sandboxes;
	struct token token;
	AUTO_JSON json_t *facts = sandboxes_facts(sandboxes, &call->job);
	int rc = sandboxes_issue(sandboxes, &call->job, call->key.id, &token, err);
	if (rc < 0)
		return rc;
	bool is_public = flag_at(json_object_get(facts, "network"), "allowPublicTraffic");
	return call_reply_json(
		call, status,
		json_pack("{s:s, s:O, s:O, s:O, s:s, s:s*, s:s}", "sandboxID", call->job.token,
	                  "templateID", json_object_get(facts, "templateID"), "clientID",
	                  json_object_get(facts, "clientID"), "envdVersion",
	                  json_object_get(facts, "envdVersion"), "envdAccessToken", token.text,
	                  "trafficAccessToken", is_public ? NULL : token.traffic, "domain",
	                  call_port_origin(call).authority),
		err);
}

static int reply_done(struct call *call, struct error *err)
{
	return call_reply_bytes(call, 204, NULL, NULL, 0, err);
}

int e2b_connect(struct call *call, struct error *err)
{
	int64_t lifetime = LIFETIME_USUAL;
	int rc = fields_read(call->body, fields, &lifetime, err)
	                 ?: jobs_resume(call->jobs, &call->job, lifetime, err);
	if (rc != -EALREADY)
		return rc ?: reply_handle(call, 201, err);
	return jobs_extend_lifetime(call->jobs, &call->job, lifetime, err)
	               ?: reply_handle(call, 200, err);
}

int e2b_set_timeout(struct call *call, struct error *err)
{
	int64_t lifetime = 0;
	int rc = fields_read(call->body, fields, &lifetime, err);
	if (rc == 0 && !lifetime)
		rc = error_say(err, EINVAL, "timeout: is required");
	rc = rc ?: jobs_set_lifetime(call->jobs, &call->job, lifetime, err);
	return rc ?: reply_done(call, err);
}

int e2b_pause(struct call *call, struct error *err)
{
	int64_t unused;
	int rc = fields_read(call->body, fields, &unused, err)
	                 ?: jobs_pause(call->jobs, &call->job, PAUSED_LIFETIME, err);
	if (rc == -EALREADY)
		call_set_status(call, 409);
	return rc ?: reply_done(call, err);
}

int e2b_kill(struct call *call, struct error *err)
{
	struct job *job = job_get(call->jobs, &call->job);
	job_finish(job);
	int rc = await_stage(call, job, STAGE_FINISHED, NEVER, err);
	job_release(job);
	return rc ?: reply_done(call, err);
}
