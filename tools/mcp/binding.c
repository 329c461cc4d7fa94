#include "tools/mcp/binding.h"

#include <openssl/sha.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "tools/mcp/tool_result.h"

#define CONVERSATION_LABEL "mcp.conversation"
#define BOUND_LABEL "mcp.bound_at"
#define START_LABEL "mcp.start"

enum {
	CHOICES_MAX = 20 /* sandboxes listed by binding_ambiguous_error() */
};

static json_t *request_about(const char *job, const char *op, json_t *more)
{
	json_t *request = json_pack("{s:s, s:s}", "op", op, "job", job);
	if (json_object_update_new(request, more) < 0)
		json_decref(TAKE(request));
	return request;
}

json_t *binding_request(const struct tool_call *call, const char *op, json_t *more)
{
	return request_about(call->binding.token, op, more);
}

int binding_query_sandbox(struct tool_call *call, const char *job, json_t *more,
                          json_t **out_sandbox, struct error *err)
{
	return tool_call_request(call, request_about(job, "sandbox", more), NULL, out_sandbox, err);
}

const char *binding_sandbox_state(const json_t *sandbox)
{
	if (!json_get_flag(sandbox, "runs"))
		return "ended";
	return json_get_flag(json_object_get(sandbox, "job"), "paused") ? "paused" : "running";
}

json_t *binding_describe_sandbox(const json_t *sandbox)
{
	const json_t *job = json_object_get(sandbox, "job");
	/* clang-format off */
	return json_pack("{s:s, s:s, s:s, s:s, s:s*, s:s*, s:s*, s:s*, s:s*, s:o}",
	                 "sandboxId", json_get_text(sandbox, "token"),
	                 "jobId", json_get_text(job, "job_id"),
	                 "state", binding_sandbox_state(sandbox),
	                 "createdAt", json_get_text(job, "created_at"),
	                 "expiresAt", json_get_text(sandbox, "ends_at"),
	                 "endReason", json_get_text(job, "end_reason"),
	                 "image", json_get_text(job, "image"),
	                 "workingDirectory", json_get_text(sandbox, "workdir"),
	                 "artifactsDir", json_get_text(job, "artifacts_dir"),
	                 "artifactsHostPath", tool_result_string_from_wire(json_object_get(sandbox, "artifacts_path")));
	/* clang-format on */
}

/* Hashes the server's --from, --template and --copy. The job's record can't show those options,
 * since the model may have chosen the template, or continued from an earlier sandbox. */
static json_t *hash_start_options(const struct mcp_server *server)
{
	const struct job_spec *spec = &server->spec;
	AUTO_JSON json_t *parts =
		json_pack("[o?, o?]", spec->from ? wire_from_bytes(spec->from) : NULL,
	                  spec->template ? wire_from_bytes(spec->template) : NULL);
	for (size_t i = 0; i < spec->grant_count; i++) {
		const struct grant *grant = &spec->grants[i];
		if (grant->kind == GRANT_COPY &&
		    json_array_append_new(parts, json_pack("[o, o]", wire_from_bytes(grant->source),
		                                           wire_from_bytes(grant->target))) < 0)
			return NULL;
	}
	AUTO_BUFFER struct buffer text = { 0 }, hex = { 0 };
	unsigned char digest[SHA256_DIGEST_LENGTH];
	if (!buffer_append_json(&text, parts, JSON_COMPACT))
		return NULL;
	SHA256((const unsigned char *)text.data, text.size, digest);
	text_hex(&hex, digest, sizeof(digest));
	return hex.failed ? NULL : json_string(hex.data);
}

/* The time is in nanoseconds and of fixed width, so that times compare as strings. */
json_t *binding_labels(const struct mcp_server *server)
{
	return json_pack("{s:s, s:o, s:o}", CONVERSATION_LABEL, server->conversation, BOUND_LABEL,
	                 json_sprintf("%019jd", (intmax_t)clock_wall()), START_LABEL,
	                 hash_start_options(server));
}

static const char *tenant_of(const struct mcp_server *server)
{
	return server->spec.tenant ?: "default";
}

static bool is_in_conversation(const struct mcp_server *server, const json_t *record)
{
	const char *label = json_get_text(json_object_get(record, "labels"), CONVERSATION_LABEL);
	return label && strcmp(label, server->conversation) == 0 &&
	       strcmp(json_get_text_or_empty(record, "tenant"), tenant_of(server)) == 0;
}

static struct sandbox_binding *find_binding(struct mcp_server *server, const char *token)
{
	ASSERT_HELD(&server->lock);
	BUFFER_EACH (struct sandbox_binding, binding, &server->bindings)
		if (strcmp(binding->token, token) == 0)
			return binding;
	return NULL;
}

/* Copies the binding of a token. Returns false if the server hasn't used that sandbox yet. */
static bool get_binding(struct mcp_server *server, const char *token,
                        struct sandbox_binding *out_binding)
{
	HOLD(&server->lock);
	const struct sandbox_binding *binding = find_binding(server, token);
	if (binding)
		*out_binding = *binding;
	return binding != NULL;
}

static bool was_used(struct mcp_server *server, const json_t *sandbox)
{
	return get_binding(server, json_get_text_or_empty(sandbox, "token"),
	                   &(struct sandbox_binding){ 0 });
}

/* A job's id can be guessed, so only its token finds a job that isn't this conversation's. */
int binding_find_sandbox(struct tool_call *call, const char *id, json_t **out_sandbox,
                         struct error *err)
{
	AUTO_JSON json_t *found = NULL;
	int rc = id_check("sandboxId", id, NULL) < 0 || strcmp(id, "latest") == 0
	                 ? -ENOENT
	                 : binding_query_sandbox(call, id, json_object(), &found, err);
	if (rc == 0 && (is_in_conversation(call->server, json_object_get(found, "job")) ||
	                strcmp(json_get_text_or_empty(found, "token"), id) == 0))
		*out_sandbox = TAKE(found);
	else if (rc == 0 || rc == -ENOENT)
		return error_msg(err, ENOENT,
		                 "there is no sandbox '%.100s': %ssandbox_list has the ids, and "
		                 "%ssandbox_create without one makes a new sandbox",
		                 id, call->server->prefix, call->server->prefix);
	return rc;
}

/* The grants of an ended job can't be compared, so such a job must be this conversation's. */
int binding_check_sandbox(struct tool_call *call, const json_t *found, json_t *more,
                          json_t **out_sandbox, struct error *err)
{
	struct mcp_server *server = call->server;
	const char *token = json_get_text(found, "token");
	if (was_used(server, found))
		return binding_query_sandbox(call, token, more, out_sandbox, err);
	const json_t *record = json_object_get(found, "job");
	AUTO_JSON json_t *start = hash_start_options(server);
	bool is_own = is_in_conversation(server, record);
	const json_t *job_start =
		is_own ? json_object_get(json_object_get(record, "labels"), START_LABEL) : NULL;
	if (job_start && json_get_flag(found, "runs") && !json_equal(job_start, start)) {
		json_decref(more);
		return error_msg(err, EPERM,
		                 "it was made with another --from, --copy or --template than this "
		                 "server was started with");
	}
	if (json_object_update_new(more, json_pack("{s:O, s:b}", "like", server->options,
	                                           "same_start", !job_start)) < 0)
		json_decref(TAKE(more));
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_query_sandbox(call, token, more, &sandbox, err);
	if (rc == 0 && !is_own && !json_get_flag(sandbox, "runs"))
		return error_msg(
			err, EPERM,
			"it has ended, and isn't this conversation's: %ssandbox_create without "
			"sandboxId makes a new one",
			server->prefix);
	if (rc == 0)
		*out_sandbox = TAKE(sandbox);
	return rc;
}

/* Inserts [time of binding, job id] into `pairs`, which is sorted with the latest first. */
static int insert_job(void *pairs, const json_t *record, struct error *err)
{
	const char *bound = json_get_text_or_empty(json_object_get(record, "labels"), BOUND_LABEL);
	size_t at = 0;
	while (at < json_array_size(pairs) &&
	       strcmp(json_string_value(json_array_get(json_array_get(pairs, at), 0)), bound) > 0)
		at++;
	json_t *pair = json_pack("[s, s]", bound, json_get_text(record, "job_id"));
	return json_array_insert_new(pairs, at, pair) < 0 ? error_oom(err) : 0;
}

int binding_list(struct tool_call *call, bool only_running, json_t *ids, struct error *err)
{
	const struct mcp_server *server = call->server;
	AUTO_JSON json_t *pairs = json_array();
	json_t *request =
		json_pack("{s:s, s:s, s:{s:s}, s:o*}", "op", "jobs", "tenant", tenant_of(server),
	                  "labels", CONVERSATION_LABEL, server->conversation, "statuses",
	                  only_running ? json_pack("[s]", "running") : NULL);
	int rc = tool_call_request(
		call, request, &(struct reply_handlers){ insert_job, .context = pairs }, NULL, err);
	if (rc < 0)
		return rc;
	for (size_t i = 0; i < json_array_size(pairs); i++)
		if (json_array_append(ids, json_array_get(json_array_get(pairs, i), 1)) < 0)
			return error_oom(err);
	return 0;
}

static int ignore_row(void *context, const json_t *row, struct error *err)
{
	return 0;
}

/* Binds the sandbox to this call alone, and records that the server has used it. */
static int use_sandbox(struct tool_call *call, const json_t *sandbox, struct error *err)
{
	struct mcp_server *server = call->server;
	struct sandbox_binding *binding = &call->binding;
	*binding = (struct sandbox_binding){ 0 };
	(void)snprintf(binding->token, sizeof(binding->token), "%s",
	               json_get_text_or_empty(sandbox, "token"));
	(void)snprintf(binding->artifacts_dir, sizeof(binding->artifacts_dir), "%s",
	               json_get_text_or_empty(json_object_get(sandbox, "job"), "artifacts_dir"));
	json_t *request = binding_request(call, "look", json_pack("{s:s}", "path", "/bin/bash"));
	binding->has_bash = tool_call_request(call, request, &(struct reply_handlers){ ignore_row },
	                                      NULL, NULL) != -ENOENT;
	HOLD(&server->lock);
	struct sandbox_binding *known = find_binding(server, binding->token);
	if (known)
		known->has_bash = binding->has_bash;
	else if (!buffer_append(&server->bindings, binding, sizeof(*binding)))
		return error_oom(err);
	return 0;
}

int binding_set(struct tool_call *call, const json_t *sandbox, const char *replaced,
                struct error *err)
{
	struct mcp_server *server = call->server;
	int rc = use_sandbox(call, sandbox, err);
	if (rc < 0)
		return rc;
	HOLD(&server->lock);
	struct sandbox_binding *earlier = replaced ? find_binding(server, replaced) : NULL;
	if (earlier)
		earlier->is_replaced = true;
	server->binding = call->binding;
	return 0;
}

/* Copies the newest of the server's sandboxes, and returns how many. An ended sandbox counts too,
 * or its conversation would silently continue in another conversation's sandbox. */
static size_t list_choices(struct mcp_server *server, struct sandbox_binding choices[CHOICES_MAX])
{
	HOLD(&server->lock);
	const struct sandbox_binding *all = BUFFER_ITEMS(&server->bindings, struct sandbox_binding);
	size_t count = 0;
	for (size_t i = BUFFER_COUNT(&server->bindings, struct sandbox_binding);
	     i-- > 0 && count < CHOICES_MAX;)
		if (!all[i].is_replaced)
			choices[count++] = all[i];
	return count;
}

bool binding_is_ambiguous(struct tool_call *call)
{
	struct sandbox_binding choices[CHOICES_MAX];
	return tool_call_is_stateless(call) && !tool_call_string_argument(call, "sandboxId") &&
	       list_choices(call->server, choices) > 1;
}

int binding_ambiguous_error(struct tool_call *call, json_t **out_result, struct error *err)
{
	struct sandbox_binding choices[CHOICES_MAX];
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(
		&text,
		"sandboxId: is required, since this server has several sandboxes, and some may be "
		"other conversations'. Give the one that %ssandbox_create gave you, or call that "
		"if you have none. The newest are:",
		call->server->prefix);
	for (size_t i = 0, count = list_choices(call->server, choices); i < count; i++) {
		AUTO_JSON json_t *sandbox = NULL;
		if (binding_query_sandbox(call, choices[i].token, json_object(), &sandbox, NULL) ==
		    0)
			buffer_printf(&text, "\n%s (%s, made at %s)", choices[i].token,
			              binding_sandbox_state(sandbox),
			              json_get_text_or_empty(json_object_get(sandbox, "job"),
			                                     "created_at"));
	}
	return tool_result_set(text.failed ? NULL : tool_result_error(text.data), out_result, err);
}

static int error_paused(const struct tool_call *call, const char *token, struct error *err)
{
	return error_msg(err, EBUSY,
	                 "the sandbox %s is paused: call %ssandbox_create with that sandboxId to "
	                 "resume it, or without for a new one",
	                 token, call->server->prefix);
}

/* Binds the conversation's most recent sandbox. Returns 1 if there is one, even an ended one. */
static int bind_previous(struct tool_call *call, struct error *err)
{
	struct mcp_server *server = call->server;
	AUTO_JSON json_t *ids = json_array();
	AUTO_JSON json_t *found = NULL;
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_list(call, false, ids, err);
	if (rc < 0 || json_array_size(ids) == 0)
		return rc;
	rc = binding_find_sandbox(call, json_string_value(json_array_get(ids, 0)), &found, err);
	if (rc == 0)
		rc = binding_check_sandbox(call, found, json_object(), &sandbox, err);
	if (rc < 0)
		return error_wrap(err, rc,
		                  "call %ssandbox_create, since the conversation's earlier sandbox "
		                  "can't be used",
		                  server->prefix);
	if (strcmp(binding_sandbox_state(sandbox), "paused") == 0)
		return error_paused(call, json_get_text(sandbox, "token"), err);
	return binding_set(call, sandbox, NULL, err) ?: 1;
}

static int use_named(struct tool_call *call, const char *id, struct error *err)
{
	if (get_binding(call->server, id, &call->binding))
		return 0;
	AUTO_JSON json_t *found = NULL;
	AUTO_JSON json_t *sandbox = NULL;
	int rc = binding_find_sandbox(call, id, &found, err);
	if (rc < 0)
		return rc;
	rc = binding_check_sandbox(call, found, json_object(), &sandbox, err);
	return rc < 0 ? error_wrap(err, rc, "use the sandbox %s", id)
	              : use_sandbox(call, sandbox, err);
}

int binding_require(struct tool_call *call, struct error *err)
{
	const char *id = tool_call_string_argument(call, "sandboxId");
	if (id)
		return use_named(call, id, err);
	int rc = *call->binding.token ? 1 : bind_previous(call, err);
	if (rc == 0)
		return error_msg(err, ENOENT,
		                 "there is no sandbox yet: call %ssandbox_create first",
		                 call->server->prefix);
	return MIN(rc, 0);
}

static const char *describe_end_reason(const char *reason)
{
	if (strstr(reason, "timeout"))
		return "has expired";
	return strcmp(reason, "finished") == 0 ? "was killed" : "has ended";
}

int binding_explain_failure(struct tool_call *call, int rc, struct error *err)
{
	const char *token = call->binding.token, *prefix = call->server->prefix;
	AUTO_JSON json_t *sandbox = NULL;
	if (rc != -ESRCH && rc != -EBUSY && rc != -ENOENT && rc != -ECONNRESET)
		return rc;
	int found = binding_query_sandbox(call, token, json_object(), &sandbox, NULL);
	if (found == -ENOENT)
		return error_msg(err, ENOENT,
		                 "the sandbox %s was deleted with its files: call %ssandbox_create "
		                 "for a new one",
		                 token, prefix);
	if (found < 0 || rc == -ENOENT || strcmp(binding_sandbox_state(sandbox), "running") == 0)
		return rc;
	if (json_get_flag(sandbox, "runs"))
		return error_paused(call, token, err);
	AUTO_JSON json_t *end = NULL;
	IGNORE_RESULT(tool_call_request(call, binding_request(call, "wait", json_object()), NULL,
	                                &end, NULL));
	const char *reason = json_get_text(json_object_get(end, "job"), "end_reason") ?: "unknown";
	return error_msg(err, ESRCH,
	                 "the sandbox %s %s (%s). Its files in /artifacts are kept, and can still "
	                 "be listed, read and downloaded. To go on with them, call "
	                 "%ssandbox_create with that sandboxId",
	                 token, describe_end_reason(reason), reason, prefix);
}
