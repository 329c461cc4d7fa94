/* Making a sandbox. Of the host it gets only what its template gives. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/api/http/call.h"

enum {
	REQUEST_ID_MAX = 255
};

struct e2b_create_params {
	const char *template;
	int64_t lifetime;
	json_t *labels;
	char **env;
	bool has_internet, has_public_ports;
};

#define AT(member) offsetof(struct e2b_create_params, member)

static const struct json_field network_fields[] = {
	{ "allowPublicTraffic", AT(has_public_ports), json_field_flag },
	{ "allowOut", 0, e2b_field_unsupported }, /* exceptions to denyOut, so [] forbids nothing */
	{ "denyOut", 0, e2b_field_unsupported },
	{ "dnsServers", 0, e2b_field_unsupported }, /* a job reaches none */
	{ "rules", 0, e2b_field_unsupported },
	{ "maskRequestHost", 0, e2b_field_unsupported },
	{ "httpsPorts", 0, e2b_field_unsupported },
	E2B_FIELDS_END,
};

static const struct json_field resume_fields[] = { { "enabled", 0, e2b_field_unsupported },
	                                           E2B_FIELDS_END };
static const struct json_field iam_fields[] = { { "tokens", 0, e2b_field_unsupported },
	                                        E2B_FIELDS_END };

static const struct json_field fields[] = {
	{ "templateID", AT(template), json_field_text },
	{ "timeout", AT(lifetime), e2b_field_lifetime },
	{ "metadata", AT(labels), json_field_labels },
	{ "envVars", AT(env), json_field_env },
	{ "allow_internet_access", AT(has_internet), json_field_flag },
	{ "network", 0, .fields = network_fields },
	{ "autoPause", 0, e2b_field_unsupported },
	{ "autoResume", 0, .fields = resume_fields },
	{ "iam", 0, .fields = iam_fields },
	{ "mcp", 0, e2b_field_unsupported },
	{ "volumeMounts", 0, e2b_field_unsupported },
	{ "secure", 0, e2b_field_ignored },          /* a token is always needed */
	{ "autoPauseMemory", 0, e2b_field_ignored }, /* which is nothing without autoPause */
	E2B_FIELDS_END,
};

static void creation_free(struct e2b_create_params *creation)
{
	json_decref(creation->labels);
	wire_vector_free(creation->env);
}

static int await_running(struct http_call *call, struct job *job, struct error *err)
{
	struct job_report report = { 0 };
	int rc = http_call_wait_for_stage(call, job, STAGE_RUNNING, NEVER, err)
	                 ?: job_report(job, &report, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *record = report.record;
	json_decref(report.limit_hints);
	if (strcmp(json_get_text_or_empty(record, "end_reason"), "refused") != 0)
		return 0;
	return http_call_fail(call, 500, err, "%s: %s", call->job.name,
	                      json_get_text(record, "error") ?: "was refused");
}

static int make(struct http_call *call, const struct e2b_create_params *creation,
                const char *request_id, struct job **out_job, struct error *err)
{
	struct job_request request = {
		.tenant = call->key.tenant,
		.is_remote = true,
		.has_home_layout = true,
		.is_offline = !creation->has_internet,
		.has_private_ports = !creation->has_public_ports,
		.lifetime = creation->lifetime,
		.env = (const char *const *)creation->env,
		.labels = creation->labels,
		.limits = { .timeout = -1, .idle_timeout = -1 }, /* the policy's */
		.template =
			templates_effective_name(&call->settings->templates, creation->template),
	};
	struct job_command *none = NULL;
	int rc = job_start(call->jobs, &request, out_job, &none, err);
	if (rc < 0)
		return rc;
	return e2b_register_sandbox(
		call, *out_job, &(struct e2b_register_params){ creation->has_internet, request_id },
		err);
}

/* Gives 1 with the job of an earlier request. */
static int make_once(struct http_call *call, const struct e2b_create_params *creation,
                     const char *request_id, struct job **out_job, struct error *err)
{
	HOLD(&call->e2b->create_lock);
	int rc = sandboxes_find_request(call->e2b->sandboxes, call->key.tenant,
	                                &(struct e2b_create_request){ request_id, call->body },
	                                &call->job, err);
	if (rc <= 0)
		return rc ?: make(call, creation, request_id, out_job, err);
	*out_job = job_get(call->jobs, &call->job);
	return *out_job ? 1 : error_msg(err, ESRCH, "the sandbox has ended");
}

int e2b_create(struct http_call *call, struct error *err)
{
	CLEANUP(creation_free)
	struct e2b_create_params creation = { DEFAULT_TEMPLATE_NAME, E2B_DEFAULT_LIFETIME,
		                              .has_internet = true, .has_public_ports = true };
	const char *request_id = http_call_header(call, "Idempotency-Key");
	if (request_id && strlen(request_id) > REQUEST_ID_MAX)
		return error_msg(err, EINVAL, "Idempotency-Key: may have %d bytes", REQUEST_ID_MAX);
	AUTO_JOB struct job *job = NULL;
	int made = json_fields_read(call->body, fields, &creation, err);
	if (made == 0)
		made = (request_id ? make_once : make)(call, &creation, request_id, &job, err);
	int rc = made < 0 ? made : await_running(call, job, err);
	if (rc < 0 && made <= 0) /* nobody has learnt of it */
		job_cancel(job);
	return rc ?: e2b_reply_connection_info(call, 201, err);
}
