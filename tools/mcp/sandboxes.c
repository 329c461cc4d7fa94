/* sandboxes.c - the tools that create, list, inspect and end sandboxes, and get a port's URL. */
#include <poll.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/spec.h"
#include "tools/mcp/binding.h"
#include "tools/mcp/tool_result.h"

#define TEMPLATE_LABEL "mcp.template"
#define PORT_TIMEOUT (2 * SECOND)

enum {
	DEFAULT_LIFETIME_MILLISECONDS = 3600000,
	PROBE_MILLISECONDS = 20,
};

static json_int_t lifetime_of(const struct tool_call *call)
{
	return mcp_integer_or(call->arguments, "timeoutMs", DEFAULT_LIFETIME_MILLISECONDS) *
	       MILLISECOND;
}

static json_t *list_hosts(const json_t *policy)
{
	json_t *hosts = json_array(), *entry;
	const char *name;
	json_object_foreach (json_object_get(policy, "network_policies"), name, entry) {
		const json_t *endpoints = json_object_get(entry, "endpoints");
		for (size_t i = 0; i < json_array_size(endpoints); i++)
			json_array_append(hosts,
			                  json_object_get(json_array_get(endpoints, i), "host"));
	}
	return hosts;
}

/* Sets the result to the sandbox's description and policy, plus `more`, which it consumes. */
static int set_sandbox_result(const json_t *sandbox, json_t *more, json_t **out_result,
                              struct error *err)
{
	const json_t *policy = json_object_get(json_object_get(sandbox, "job"), "policy");
	json_t *fields = binding_describe_sandbox(sandbox);
	json_object_update_new(fields,
	                       json_pack("{s:o, s:O*, s:O*}", "networkHosts", list_hosts(policy),
	                                 "limits", json_object_get(policy, "limits"),
	                                 "artifactLimits", json_object_get(policy, "artifacts")));
	json_object_update_new(fields, more);
	return tool_result_set_structured(fields, out_result, err);
}

static bool is_copy_into_artifacts(const struct grant *grant, const json_t *sandbox)
{
	const char *other = json_get_text(json_object_get(sandbox, "job"), "artifacts_dir");
	return grant->kind == GRANT_COPY && (path_within(grant->target, ARTIFACTS_PATH) ||
	                                     (other && path_within(grant->target, other)));
}

/* Returns the `run` request for a new sandbox. If `earlier` isn't NULL, the new sandbox starts with
 * its files and its template, and gets no copies into /artifacts: `earlier` has them already, and
 * may have changed them. */
static json_t *run_request(const struct tool_call *call, const json_t *earlier)
{
	const struct mcp_server *server = call->server;
	const json_t *earlier_labels = json_object_get(json_object_get(earlier, "job"), "labels");
	const char *template = tool_call_string_argument(call, "template");
	if (!template)
		template = json_get_text(earlier_labels, TEMPLATE_LABEL);
	struct job_spec spec = server->spec; /* a shallow copy, which owns nothing */
	AUTO_JSON json_t *labels = json_deep_copy(spec.labels) ?: json_object();
	if (template)
		json_object_set_new(labels, TEMPLATE_LABEL, json_string(template));
	AUTO_BUFFER struct buffer grants = { 0 };
	for (size_t i = 0; i < spec.grant_count; i++)
		if (!earlier || !is_copy_into_artifacts(&spec.grants[i], earlier))
			buffer_append(&grants, &spec.grants[i], sizeof(struct grant));
	if (grants.failed || json_object_update_new(labels, binding_labels(server)) < 0)
		return NULL;

	spec.labels = labels;
	spec.grants = BUFFER_ITEMS(&grants, struct grant);
	spec.grant_count = BUFFER_COUNT(&grants, struct grant);
	spec.lifetime = lifetime_of(call);
	spec.from = (char *)json_get_text(earlier, "token") ?: spec.from;
	AUTO_JSON json_t *request = json_pack(
		"{s:s, s:s*, s:O*}", "op", "run", "chosen_template", template, "allowed_templates",
		json_object_get(server->options, "allowed_templates"));
	return json_object_update_new(request, job_spec_encode(&spec, 0)) < 0 ? NULL
	                                                                      : TAKE(request);
}

static int create_sandbox(struct tool_call *call, const json_t *earlier, json_t **out_sandbox,
                          struct error *err)
{
	AUTO_JSON json_t *created = NULL;
	int rc = tool_call_request(call, run_request(call, earlier), NULL, &created, err);
	if (rc == -EAGAIN)
		return error_wrap(err, rc, "end a sandbox with %ssandbox_kill, or try later",
		                  call->server->prefix);
	if (rc < 0)
		return rc;
	const json_t *job = json_object_get(created, "job");
	if (strcmp(json_get_text_or_empty(job, "end_reason"), "refused") == 0)
		return error_msg(err, ECANCELED, "%s",
		                 json_get_text(job, "error") ?: "it was refused");
	return binding_query_sandbox(call, json_get_text(job, "job_id"), json_object(), out_sandbox,
	                             err);
}

static int attach_to_sandbox(struct tool_call *call, const json_t *earlier, json_t **out_sandbox,
                             struct error *err)
{
	if (tool_call_string_argument(call, "template"))
		return error_msg(err, EINVAL,
		                 "template: a sandbox that runs keeps its own, so leave it out");
	json_t *more = json_pack("{s:I, s:b, s:o}", "lifetime", lifetime_of(call), "resume", true,
	                         "labels", binding_labels(call->server));
	int rc = binding_check_sandbox(call, earlier, more, out_sandbox, err);
	return rc < 0 ? error_wrap(err, rc, "attach to the sandbox %s",
	                           json_get_text(earlier, "token"))
	              : 0;
}

/* Creates a sandbox with the files of an ended one, after waiting until all of them are stored. */
static int replace_sandbox(struct tool_call *call, const json_t *earlier, json_t **out_sandbox,
                           struct error *err)
{
	const char *token = json_get_text(earlier, "token");
	AUTO_JSON json_t *checked = NULL;
	int rc = binding_check_sandbox(call, earlier, json_object(), &checked, err);
	if (rc < 0)
		return error_wrap(err, rc, "go on from the sandbox %s", token);
	rc = tool_call_request(call, json_pack("{s:s, s:s}", "op", "wait", "job", token), NULL,
	                       NULL, err);
	return rc ?: create_sandbox(call, earlier, out_sandbox, err);
}

int tool_create(struct tool_call *call, json_t **out_result, struct error *err)
{
	const char *id = tool_call_string_argument(call, "sandboxId");
	AUTO_JSON json_t *earlier = NULL;
	AUTO_JSON json_t *sandbox = NULL;
	int rc = id ? binding_find_sandbox(call, id, &earlier, err) : 0;
	if (rc < 0)
		return rc;
	const char *replaced =
		json_get_flag(earlier, "runs") ? NULL : json_get_text(earlier, "token");
	if (replaced)
		rc = replace_sandbox(call, earlier, &sandbox, err);
	else if (earlier)
		rc = attach_to_sandbox(call, earlier, &sandbox, err);
	else
		rc = create_sandbox(call, NULL, &sandbox, err);
	if (rc < 0)
		return rc;
	rc = binding_set(call, sandbox, replaced, err);
	if (rc < 0)
		return rc;
	return set_sandbox_result(sandbox, json_pack("{s:s*}", "startedWithFilesOf", replaced),
	                          out_result, err);
}

/* Appends the ids of the sandboxes to list. */
static int list_sandbox_ids(struct tool_call *call, json_t *ids, struct error *err)
{
	if (tool_call_string_argument(call, "sandboxId")) {
		int rc = binding_require(call, err);
		if (rc < 0)
			return rc;
		return json_array_append_new(ids, json_string(call->binding.token)) < 0
		               ? error_oom(err)
		               : 0;
	}
	if (binding_is_ambiguous(call))
		call->binding = (struct sandbox_binding){ 0 };
	else
		IGNORE_RESULT(binding_require(call, NULL));
	return binding_list(call, true, ids, err);
}

int tool_list(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *ids = json_array();
	AUTO_JSON json_t *list = json_array();
	int rc = list_sandbox_ids(call, ids, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < json_array_size(ids); i++) {
		AUTO_JSON json_t *found = NULL;
		AUTO_JSON json_t *sandbox = NULL;
		if (binding_find_sandbox(call, json_string_value(json_array_get(ids, i)), &found,
		                         NULL) < 0 ||
		    binding_check_sandbox(call, found, json_object(), &sandbox, NULL) < 0 ||
		    !json_get_flag(sandbox, "runs"))
			continue;
		json_t *fields = binding_describe_sandbox(sandbox);
		json_object_set_new(fields, "inUse",
		                    json_boolean(strcmp(json_get_text(sandbox, "token"),
		                                        call->binding.token) == 0));
		if (json_array_append_new(list, fields) < 0)
			return error_oom(err);
	}
	return tool_result_set_structured(json_pack("{s:O}", "sandboxes", list), out_result, err);
}

int tool_info(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_query_sandbox(call, call->binding.token, json_object(), &sandbox, err);
	if (rc < 0)
		return rc;
	return set_sandbox_result(
		sandbox,
		json_pack("{s:O}", "usage",
	                  json_object_get(json_object_get(sandbox, "job"), "usage")),
		out_result, err);
}

int tool_kill(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *sandbox = NULL;
	int rc = tool_call_request(call, binding_request(call, "finish", json_object()), NULL, NULL,
	                           err);
	if (rc < 0)
		return rc;
	rc = binding_query_sandbox(call, call->binding.token, json_object(), &sandbox, err);
	return rc ?: tool_result_set_structured(binding_describe_sandbox(sandbox), out_result, err);
}

int tool_set_timeout(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_query_sandbox(call, call->binding.token,
	                               json_pack("{s:I}", "lifetime", lifetime_of(call)), &sandbox,
	                               err);
	return rc ?: tool_result_set_structured(binding_describe_sandbox(sandbox), out_result, err);
}

/* Probes the port for a while, since the previous call may only just have started its server. */
static int await_port(struct tool_call *call, json_t **out_port, struct error *err)
{
	for (int64_t deadline = clock_steady() + PORT_TIMEOUT;; poll(NULL, 0, PROBE_MILLISECONDS)) {
		json_t *more = json_pack("{s:I, s:b}", "port",
		                         mcp_integer_or(call->arguments, "port", 0), "probe", true);
		int rc = tool_call_request(call, binding_request(call, "port", more), NULL,
		                           out_port, err);
		if (rc < 0 || json_get_flag(*out_port, "listening") || clock_steady() >= deadline)
			return rc;
		json_decref(TAKE(*out_port));
	}
}

int tool_get_port_url(struct tool_call *call, json_t **out_result, struct error *err)
{
	AUTO_JSON json_t *port = NULL;
	AUTO_JSON json_t *sandbox = NULL;
	int rc = await_port(call, &port, err);
	if (rc < 0)
		return rc;
	rc = binding_query_sandbox(call, call->binding.token, json_object(), &sandbox, err);
	if (rc < 0)
		return rc;
	bool listening = json_get_flag(port, "listening");
	const char *note =
		"Nothing listens there yet. If a server was started, read its stderrLog.";
	return tool_result_set_structured(json_pack("{s:s, s:s*, s:b, s:s*}", "url",
	                                            json_get_text(port, "url"), "expiresAt",
	                                            json_get_text(sandbox, "ends_at"), "listening",
	                                            listening, "note", listening ? NULL : note),
	                                  out_result, err);
}
