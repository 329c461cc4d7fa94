/* create.c - creates an E2B sandbox. Of the host it gets only what its template gives. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/e2b/internal.h"
#include "runner/api/e2b/sandboxes.h"
#include "runner/api/e2b/user.h"
#include "runner/api/http/call.h"

enum {
	REQUEST_ID_MAX = 255
};

struct e2b_create_params {
	struct job_spec spec; /* make_sandbox() completes it from the members below */
	const char *template;
	bool has_internet, has_public_ports;
};

#define AT(member) offsetof(struct e2b_create_params, member)

static const struct json_field network_fields[] = {
	{ "allowPublicTraffic", AT(has_public_ports), json_field_flag },
	{ "allowOut", 0, e2b_field_unsupported }, /* exceptions to denyOut, so [] forbids nothing */
	{ "denyOut", 0, e2b_field_unsupported },
	{ "dnsServers", 0, e2b_field_unsupported }, /* a job reaches no DNS server */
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
	{ "timeout", AT(spec.lifetime), e2b_field_lifetime },
	{ "metadata", AT(spec.labels), json_field_labels },
	{ "envVars", AT(spec.env), json_field_env },
	{ "allow_internet_access", AT(has_internet), json_field_flag },
	{ "network", 0, .fields = network_fields },
	{ "autoPause", 0, e2b_field_unsupported },
	{ "autoResume", 0, .fields = resume_fields },
	{ "iam", 0, .fields = iam_fields },
	{ "mcp", 0, e2b_field_unsupported },
	{ "volumeMounts", 0, e2b_field_unsupported },
	{ "secure", 0, e2b_field_ignored },          /* a token is always needed */
	{ "autoPauseMemory", 0, e2b_field_ignored }, /* has no effect without autoPause */
	E2B_FIELDS_END,
};

static void params_free(struct e2b_create_params *params)
{
	job_spec_free(&params->spec);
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

static int make_sandbox(struct http_call *call, struct e2b_create_params *params,
                        const char *request_id, struct job **out_job, struct error *err)
{
	struct job_spec *spec = &params->spec;
	const char *template =
		templates_effective_name(&call->settings->templates, params->template);
	spec->tenant = strdup(call->key.tenant);
	spec->template = template ? strdup(template) : NULL;
	spec->login = strdup(E2B_USER_NAME);
	spec->artifacts_dir = strdup(E2B_USER_HOME);
	if (!spec->tenant || !spec->login || !spec->artifacts_dir || (template && !spec->template))
		return error_oom(err);
	spec->has_fake_root = true;
	spec->is_offline = !params->has_internet;
	spec->has_private_ports = !params->has_public_ports;

	struct job_request request = { spec, .is_remote = true };
	struct job_command *none = NULL;
	int rc = job_start(call->jobs, &request, out_job, &none, err);
	if (rc < 0)
		return rc;
	return e2b_register_sandbox(
		call, *out_job, &(struct e2b_register_params){ params->has_internet, request_id },
		err);
}

/* Returns 1, with its job, if an earlier request had the same idempotency key. */
static int make_sandbox_once(struct http_call *call, struct e2b_create_params *params,
                             const char *request_id, struct job **out_job, struct error *err)
{
	HOLD(&e2b_of(call)->create_lock);
	int rc = sandboxes_find_request(e2b_of(call)->sandboxes, call->key.tenant,
	                                &(struct e2b_create_request){ request_id, call->body },
	                                &call->job, err);
	if (rc <= 0)
		return rc ?: make_sandbox(call, params, request_id, out_job, err);
	*out_job = job_get(call->jobs, &call->job);
	return *out_job ? 1 : error_msg(err, ESRCH, "the sandbox has ended");
}

int e2b_create(struct http_call *call, struct error *err)
{
	CLEANUP(params_free)
	struct e2b_create_params params = { .spec.lifetime = E2B_DEFAULT_LIFETIME,
		                            .template = DEFAULT_TEMPLATE_NAME,
		                            .has_internet = true,
		                            .has_public_ports = true };
	const char *request_id = http_call_header(call, "Idempotency-Key");
	if (request_id && strlen(request_id) > REQUEST_ID_MAX)
		return error_msg(err, EINVAL, "Idempotency-Key: may have %d bytes", REQUEST_ID_MAX);
	AUTO_JOB struct job *job = NULL;
	int made = json_fields_read(call->body, fields, &params, err);
	if (made == 0)
		made = (request_id ? make_sandbox_once : make_sandbox)(call, &params, request_id,
		                                                       &job, err);
	int rc = made < 0 ? made : await_running(call, job, err);
	if (rc < 0 && made <= 0) /* no client knows the new sandbox's id */
		job_cancel(job);
	return rc ?: e2b_reply_connection_info(call, 201, err);
}
