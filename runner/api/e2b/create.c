/* Making a sandbox. Of the host it gets only what its template gives. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/api/http/call.h"

enum {
	REQUEST_ID_MAX = 255
};

struct creation {
	const char *template;
	int64_t lifetime;
	json_t *labels;
	char **env;
	bool has_internet, has_public_ports;
};

#define AT(member) offsetof(struct creation, member)

static const struct field network_fields[] = {
	{ "allowPublicTraffic", AT(has_public_ports), field_flag },
	{ "allowOut", 0, field_unoffered }, /* exceptions to denyOut, so [] forbids nothing */
	{ "denyOut", 0, field_unoffered },
	{ "dnsServers", 0, field_unoffered }, /* a job reaches none */
	{ "rules", 0, field_unoffered },
	{ "maskRequestHost", 0, field_unoffered },
	{ "httpsPorts", 0, field_unoffered },
	MESSAGE_END,
};

static const struct field resume_fields[] = { { "enabled", 0, field_unoffered }, MESSAGE_END };
static const struct field iam_fields[] = { { "tokens", 0, field_unoffered }, MESSAGE_END };

static const struct field fields[] = {
	{ "templateID", AT(template), field_text },
	{ "timeout", AT(lifetime), field_lifetime },
	{ "metadata", AT(labels), field_labels },
	{ "envVars", AT(env), field_env },
	{ "allow_internet_access", AT(has_internet), field_flag },
	{ "network", 0, .fields = network_fields },
	{ "autoPause", 0, field_unoffered },
	{ "autoResume", 0, .fields = resume_fields },
	{ "iam", 0, .fields = iam_fields },
	{ "mcp", 0, field_unoffered },
	{ "volumeMounts", 0, field_unoffered },
	{ "secure", 0, field_ignored },          /* a token is always needed */
	{ "autoPauseMemory", 0, field_ignored }, /* which is nothing without autoPause */
	MESSAGE_END,
};

static void creation_free(struct creation *creation)
{
	json_decref(creation->labels);
	wire_vector_free(creation->env);
}

static int await_running(struct call *call, struct job *job, struct error *err)
{
	struct job_report report = { 0 };
	int rc = await_stage(call, job, STAGE_RUNNING, NEVER, err) ?: job_report(job, &report, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *record = report.record;
	json_decref(report.notes);
	if (strcmp(text_or_empty(record, "end_reason"), "refused") != 0)
		return 0;
	return call_refuse(call, 500, err, "%s: %s", call->job.name,
	                   text_at(record, "error") ?: "was refused");
}

static int make(struct call *call, const struct creation *creation, const char *request_id,
                struct job **out_job, struct error *err)
{
	struct job_request request = {
		.tenant = call->key.tenant,
		.is_remote = true,
		.is_residence = true,
		.is_offline = !creation->has_internet,
		.has_private_ports = !creation->has_public_ports,
		.lifetime = creation->lifetime,
		.env = (const char *const *)creation->env,
		.labels = creation->labels,
		.limits = { .timeout = -1, .idle_timeout = -1 }, /* the policy's */
		.template = templates_imply(&call->settings->templates, creation->template),
	};
	struct job_command *none = NULL;
	int rc = job_start(call->jobs, &request, out_job, &none, err);
	if (rc < 0)
		return rc;
	return enrol_sandbox(call, *out_job,
	                     &(struct enrolment){ creation->has_internet, request_id }, err);
}

/* Gives 1 with the job of an earlier request. */
static int make_once(struct call *call, const struct creation *creation, const char *request_id,
                     struct job **out_job, struct error *err)
{
	HOLD(&call->e2b->admitting);
	int rc = sandboxes_find_request(call->e2b->sandboxes, call->key.tenant,
	                                &(struct create_request){ request_id, call->body },
	                                &call->job, err);
	if (rc <= 0)
		return rc ?: make(call, creation, request_id, out_job, err);
	*out_job = job_get(call->jobs, &call->job);
	return *out_job ? 1 : error_say(err, ESRCH, "the sandbox has ended");
}

int e2b_create(struct call *call, struct error *err)
{
	CLEANUP(creation_free)
	struct creation creation = { USUAL_TEMPLATE, LIFETIME_USUAL, .has_internet = true,
		                     .has_public_ports = true };
	const char *request_id = call_header(call, "Idempotency-Key");
	if (request_id && strlen(request_id) > REQUEST_ID_MAX)
		return error_say(err, EINVAL, "Idempotency-Key: may have %d bytes", REQUEST_ID_MAX);
	AUTO_JOB struct job *job = NULL;
	int made = fields_read(call->body, fields, &creation, err);
	if (made == 0)
		made = (request_id ? make_once : make)(call, &creation, request_id, &job, err);
	int rc = made < 0 ? made : await_running(call, job, err);
	if (rc < 0 && made <= 0) /* nobody has learnt of it */
		job_cancel(job);
	return rc ?: reply_handle(call, 201, err);
}
