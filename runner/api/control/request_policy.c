/* request_policy.c - the requests that give advice about policies: `explain` and `suggest`. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/connection.h"
#include "runner/policy/advice.h"
#include "runner/spec/job_spec.h"

static int explain(const struct policy *policy, json_t **out_result, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 }, warnings = { 0 };
	int rc = policy_explain(policy, &text, &warnings, err);
	if (rc < 0)
		return rc;
	return control_set_result(json_pack("{s:o, s:o}", "text",
	                                    wire_from_bytes(buffer_text(&text)), "warnings",
	                                    wire_from_bytes(buffer_text(&warnings))),
	                          out_result, err);
}

int control_handle_explain(struct control_connection *connection, const json_t *request,
                           json_t **out_result, struct error *err)
{
	const struct settings *settings = connection->service->settings;
	CLEANUP(policy_source_free) struct policy_source source = { 0 };
	int rc = policy_source_decode(json_object_get(request, "policy"), &source, err);
	if (rc < 0)
		return rc;
	struct policy *named = NULL, *effective = NULL;
	rc = policy_choose(source.name, source.text, settings->default_policy, &named, err)
	             ?: operator_network_apply(&settings->operator_network, named, named,
	                                       &effective, err);
	if (rc == 0)
		rc = explain(effective, out_result, err);
	policy_free(named);
	policy_free(effective);
	return rc;
}

struct network_history {
	json_t *denials;
	bool has_gaps; /* see policy_suggest() */
};

static bool contains(const char *line, size_t size, const char *text)
{
	return memmem(line, size, text, strlen(text)) != NULL;
}

static int collect_denial(struct network_history *history, const char *line, size_t size,
                          struct error *err)
{
	/* Most events are about files, and needn't be parsed. */
	if (!contains(line, size, "\"network.") && !contains(line, size, "\"sandbox.attestation\""))
		return 0;
	AUTO_JSON json_t *event = json_loadb(line, size, 0, NULL);
	const char *type = json_get_text_or_empty(event, "type");
	json_t *data = json_object_get(event, "data");
	history->has_gaps |=
		strcmp(type, "network.lost") == 0 || json_get_integer(data, "policy_version") > 1;
	if (strcmp(type, "network.denied") != 0 && strcmp(type, "network.audit") != 0)
		return 0;
	return json_array_append(history->denials, data) < 0 ? error_oom(err) : 0;
}

static int collect_denials(void *history, const void *lines, size_t size, struct error *err)
{
	int rc = 0;
	for (const char *line = lines, *end = line + size; rc == 0 && line < end;) {
		const char *newline = memchr(line, '\n', (size_t)(end - line));
		const char *next = newline ? newline + 1 : end;
		rc = collect_denial(history, line, (size_t)(next - line), err);
		line = next;
	}
	return rc;
}

int control_handle_suggest(struct control_connection *connection, const json_t *request,
                           json_t **out_result, struct error *err)
{
	const struct control_context *service = connection->service;
	AUTO_JSON json_t *denials = json_array(), *record = NULL;
	AUTO_BUFFER struct buffer text = { 0 };
	struct catalog_entry job;
	struct network_history history = { denials };
	uint64_t after = 0;
	int rc = control_find_job(connection, request, &job, err)
	                 ?: jobs_describe(service->jobs, &job, &record, err);
	if (rc == 0)
		rc = jobs_read_events(service->jobs, &job, &after, collect_denials, &history, err);
	const json_t *entries =
		json_object_get(json_object_get(record, "policy"), "network_policies");
	if (rc == 0)
		rc = policy_suggest(&service->settings->operator_network, entries, denials,
		                    history.has_gaps, &text, err);
	if (rc < 0)
		return rc;
	return control_set_result(json_pack("{s:o}", "text", wire_from_bytes(buffer_text(&text))),
	                          out_result, err);
}
