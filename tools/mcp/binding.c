#include "tools/mcp/binding.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"

#define CONVERSATION_LABEL "mcp.conversation"
#define BOUND_LABEL "mcp.bound_at"

static json_t *request_about(const char *job, const char *op, json_t *more)
{
	json_t *request = json_pack("{s:s, s:s}", "op", op, "job", job);
	if (json_object_update_new(request, more) < 0)
		json_decref(TAKE(request));
	return request;
}

json_t *binding_request(const struct call *call, const char *op, json_t *more)
{
	return request_about(call->binding.token, op, more);
}

int sandbox_ask(struct call *call, const char *job, json_t *more, json_t **out_sandbox,
                struct error *err)
{
	return call_ask(call, request_about(job, "sandbox", more), NULL, out_sandbox, err);
}

const char *sandbox_state(const json_t *sandbox)
{
	return !flag_at(sandbox, "runs")                            ? "ended"
	       : flag_at(json_object_get(sandbox, "job"), "paused") ? "paused"
	                                                            : "running";
}

/* To the nanosecond and of one width, so that the later of two is the greater text. */
json_t *binding_labels(const struct server *server)
{
	return json_pack("{s:s, s:o}", CONVERSATION_LABEL, server->conversation, BOUND_LABEL,
	                 json_sprintf("%019jd", (intmax_t)clock_wall()));
}

static const char *tenant_of(const struct server *server)
{
	return text_at(server->job_options, "tenant") ?: "default";
}

bool binding_is_ours(const struct server *server, const json_t *record)
{
	const char *label = text_at(json_object_get(record, "labels"), CONVERSATION_LABEL);
	return label && strcmp(label, server->conversation) == 0 &&
	       strcmp(text_or_empty(record, "tenant"), tenant_of(server)) == 0;
}

/* Of [when it was bound, id], the latest first. */
static int add_job(void *pairs, const json_t *record, struct error *err)
{
	const char *bound = text_or_empty(json_object_get(record, "labels"), BOUND_LABEL);
	size_t at = 0;
	while (at < json_array_size(pairs) &&
	       strcmp(json_string_value(json_array_get(json_array_get(pairs, at), 0)), bound) > 0)
		at++;
	return json_array_insert_new(pairs, at,
	                             json_pack("[s, s]", bound, text_at(record, "job_id"))) < 0
	               ? error_oom(err)
	               : 0;
}

int binding_list(struct call *call, bool only_running, json_t *ids, struct error *err)
{
	const struct server *server = call->server;
	AUTO_JSON json_t *pairs = json_array();
	json_t *request =
		json_pack("{s:s, s:s, s:{s:s}, s:o*}", "op", "jobs", "tenant", tenant_of(server),
	                  "labels", CONVERSATION_LABEL, server->conversation, "statuses",
	                  only_running ? json_pack("[s]", "running") : NULL);
	int rc =
		call_ask(call, request, &(struct receiver){ add_job, .context = pairs }, NULL, err);
	for (size_t i = 0; rc == 0 && i < json_array_size(pairs); i++)
		rc = json_array_append(ids, json_array_get(json_array_get(pairs, i), 1)) < 0
		             ? error_oom(err)
		             : 0;
	return rc;
}

static int ignore_row(void *context, const json_t *row, struct error *err)
{
	return 0;
}

void binding_set(struct call *call, const json_t *sandbox)
{
	struct server *server = call->server;
	(void)snprintf(call->binding.token, sizeof(call->binding.token), "%s",
	               text_or_empty(sandbox, "token"));
	json_t *request = binding_request(call, "look", json_pack("{s:s}", "path", "/bin/bash"));
	call->binding.has_bash =
		call_ask(call, request, &(struct receiver){ ignore_row }, NULL, NULL) != -ENOENT;
	HOLD(&server->lock);
	server->binding = call->binding;
}

static int error_paused(const struct call *call, const char *token, struct error *err)
{
	return error_say(err, EBUSY,
	                 "the sandbox %s is paused: call %ssandbox_create with that sandboxId to "
	                 "resume it, or without for a new one",
	                 token, call->server->prefix);
}

/* Gives 1 if the conversation had one, even if that has ended since. */
static int adopt(struct call *call, struct error *err)
{
	struct server *server = call->server;
	AUTO_JSON json_t *ids = json_array();
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_list(call, false, ids, err);
	if (rc < 0 || json_array_size(ids) == 0)
		return rc;
	rc = sandbox_ask(call, json_string_value(json_array_get(ids, 0)),
	                 json_pack("{s:O}", "like", server->job_options), &sandbox, err);
	if (rc < 0)
		return error_wrap(err, rc,
		                  "call %ssandbox_create, since the conversation's earlier sandbox "
		                  "can't be used",
		                  server->prefix);
	if (strcmp(sandbox_state(sandbox), "paused") == 0)
		return error_paused(call, text_at(sandbox, "token"), err);
	binding_set(call, sandbox);
	return 1;
}

int binding_require(struct call *call, struct error *err)
{
	int rc = *call->binding.token ? 1 : adopt(call, err);
	if (rc == 0)
		return error_say(err, ENOENT,
		                 "there is no sandbox yet: call %ssandbox_create first",
		                 call->server->prefix);
	return MIN(rc, 0);
}

static const char *how_it_ended(const char *reason)
{
	return strstr(reason, "timeout")         ? "has expired"
	       : strcmp(reason, "finished") == 0 ? "was killed"
	                                         : "has ended";
}

int binding_explain(struct call *call, int rc, struct error *err)
{
	const char *token = call->binding.token, *prefix = call->server->prefix;
	AUTO_JSON json_t *sandbox = NULL;
	if (rc != -ESRCH && rc != -EBUSY && rc != -ENOENT && rc != -ECONNRESET)
		return rc;
	int found = sandbox_ask(call, token, json_object(), &sandbox, NULL);
	if (found == -ENOENT)
		return error_say(err, ENOENT,
		                 "the sandbox %s was deleted with its files: call %ssandbox_create "
		                 "for a new one",
		                 token, prefix);
	if (found < 0 || rc == -ENOENT || strcmp(sandbox_state(sandbox), "running") == 0)
		return rc;
	if (flag_at(sandbox, "runs"))
		return error_paused(call, token, err);
	AUTO_JSON json_t *end = NULL;
	IGNORE_RESULT(
		call_ask(call, binding_request(call, "wait", json_object()), NULL, &end, NULL));
	const char *reason = text_at(json_object_get(end, "job"), "end_reason") ?: "unknown";
	return error_say(err, ESRCH,
	                 "the sandbox %s %s (%s). Its files in /artifacts are kept, and can still "
	                 "be listed, read and downloaded. To go on with them, call "
	                 "%ssandbox_create with that sandboxId",
	                 token, how_it_ended(reason), reason, prefix);
}
