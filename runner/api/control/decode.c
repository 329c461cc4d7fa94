#include "runner/api/control/decode.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/connection.h"

void decoded_request_free(struct decoded_request *decoded)
{
	BUFFER_EACH (struct grant, grant, &decoded->grants) {
		free((char *)grant->source);
		free((char *)grant->target);
	}
	buffer_free(&decoded->grants);
	buffer_free(&decoded->inputs);
	buffer_free(&decoded->spaces);
	buffer_free(&decoded->secrets);
	wire_vector_free(decoded->secret_args);
	wire_vector_free(decoded->argv);
	wire_vector_free(decoded->env);
	wire_vector_free(decoded->input_args);
	free(decoded->workdir);
	free(decoded->term);
	free(decoded->template);
	free(decoded->from);
	free(decoded->policy_name);
	free(decoded->policy_text);
}

int decode_bytes(const json_t *message, const char *key, char **out_bytes, struct error *err)
{
	const json_t *value = json_object_get(message, key);
	return value && !(*out_bytes = wire_to_bytes(value)) ? error_malformed_request(err, key)
	                                                     : 0;
}

/* Leaves NULL for a field that is absent. */
static int vector_at(const json_t *message, const char *key, char ***out_vector, struct error *err)
{
	const json_t *value = json_object_get(message, key);
	return value && !(*out_vector = wire_to_vector(value)) ? error_malformed_request(err, key)
	                                                       : 0;
}

/* Small enough to add to a time. */
static int64_t duration_at(const json_t *message, const char *key, int64_t absent)
{
	return json_object_get(message, key)
	               ? (int64_t)MIN(json_get_count(message, key), INT64_MAX / 2)
	               : absent;
}

struct terminal_size decode_terminal_size(const json_t *message)
{
	return (struct terminal_size){ (uint16_t)json_get_count(message, "rows"),
		                       (uint16_t)json_get_count(message, "columns") };
}

int decode_command(const json_t *message, struct decoded_request *decoded, struct error *err)
{
	int rc = vector_at(message, "command", &decoded->argv, err);
	if (rc == 0)
		rc = vector_at(message, "env", &decoded->env, err);
	if (rc == 0)
		rc = decode_bytes(message, "workdir", &decoded->workdir, err);
	if (rc == 0)
		rc = decode_bytes(message, "term", &decoded->term, err);
	decoded->command = (struct command_request){
		.argv = (const char *const *)decoded->argv,
		.env = (const char *const *)decoded->env,
		.workdir = decoded->workdir,
		.timeout = duration_at(message, "timeout", 0),
		.detached = json_get_flag(message, "detach"),
		.awaits_output = json_get_flag(message, "awaits_output"),
		.terminal = json_get_flag(message, "tty"),
		.window = decode_terminal_size(message),
		.term = decoded->term,
	};
	return rc;
}

/* The other kinds are opened with the daemon's rights, so no client may name them. */
static int decode_grants(const json_t *array, struct decoded_request *decoded, struct error *err)
{
	if (!buffer_reserve(&decoded->grants, json_array_size(array) * sizeof(struct grant)))
		return error_oom(err);
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *item = json_array_get(array, i);
		uint64_t kind = json_get_count(item, "kind");
		struct grant grant = {
			.source = wire_to_bytes(json_object_get(item, "source")),
			.target = wire_to_bytes(json_object_get(item, "target")),
			.device = (uint64_t)json_get_integer(item, "device"),
			.inode = (uint64_t)json_get_integer(item, "inode"),
			.kind = kind == GRANT_COPY ? GRANT_COPY : GRANT_INPUT,
		};
		buffer_append(&decoded->grants, &grant, sizeof(grant));
		if (!grant.source || !grant.target || grant.source[0] != '/' ||
		    grant.target[0] != '/' || kind != grant.kind)
			return error_malformed_request(err, "grants");
	}
	return 0;
}

static int decode_inputs(const json_t *message, struct decoded_request *decoded, struct error *err)
{
	int rc = vector_at(message, "input_jobs", &decoded->input_args, err);
	for (char **word = decoded->input_args; word && *word; word++) {
		char *name = *word;
		const char *revision = strsep(&name, ":");
		buffer_append(&decoded->inputs, &(struct job_input){ revision, name },
		              sizeof(struct job_input));
	}
	return decoded->inputs.failed ? error_oom(err) : rc;
}

static int decode_spaces(json_t *object, struct decoded_request *decoded, struct error *err)
{
	const char *name;
	const json_t *read_only;
	json_object_foreach (object, name, read_only)
		buffer_append(&decoded->spaces,
		              &(struct sandbox_space){ name, json_is_true(read_only) },
		              sizeof(struct sandbox_space));
	return decoded->spaces.failed ? error_oom(err) : 0;
}

static int decode_secrets(const json_t *message, struct decoded_request *decoded, struct error *err)
{
	int rc = vector_at(message, "secrets", &decoded->secret_args, err);
	for (char **word = decoded->secret_args; word && word[0]; word += 2) {
		if (!word[1])
			return error_malformed_request(err, "secrets");
		buffer_append(&decoded->secrets, &(struct job_secret){ word[0], word[1] },
		              sizeof(struct job_secret));
	}
	return decoded->secrets.failed ? error_oom(err) : rc;
}

int decode_policy(const json_t *policy, struct decoded_request *decoded, struct error *err)
{
	int rc = decode_bytes(policy, "name", &decoded->policy_name, err)
	                 ?: decode_bytes(policy, "text", &decoded->policy_text, err);
	return rc == 0 && policy && !decoded->policy_name ? error_malformed_request(err, "policy")
	                                                  : rc;
}

static struct policy_overrides decode_limits(const json_t *message)
{
	return (struct policy_overrides){
		.max_bytes = json_get_count(message, "max_bytes"),
		.max_file_bytes = json_get_count(message, "max_file_bytes"),
		.max_files = json_get_count(message, "max_files"),
		.memory_bytes = json_get_count(message, "memory_bytes"),
		.millicpus = json_get_count(message, "millicpus"),
		.pids = json_get_count(message, "pids"),
		.scratch_bytes = json_get_count(message, "scratch_bytes"),
		.timeout = duration_at(message, "timeout", -1),
		.idle_timeout = duration_at(message, "idle_timeout", -1),
	};
}

static bool is_listed(const json_t *names, const char *name)
{
	for (size_t i = 0; i < json_array_size(names); i++)
		if (strcmp(json_string_value(json_array_get(names, i)) ?: "", name) == 0)
			return true;
	return false;
}

int decode_template_choice(const json_t *message, const char *name,
                           const struct templates *templates, struct decoded_request *decoded,
                           struct error *err)
{
	const char *own = decoded->job.template;
	const struct job_template *chosen;
	name = name ? templates_effective_name(templates, name) : NULL;
	if (!name || (own && strcmp(name, own) == 0))
		return 0;
	int rc = templates_find(templates, name, &chosen, err);
	if (rc < 0)
		return rc;
	bool grants = chosen->has_own_policy || chosen->input_count > 0 || chosen->secrets;
	if ((own || grants) && !is_listed(json_object_get(message, "allowed_templates"), name))
		return error_msg(err, EPERM,
		                 "the template '%s' would change what the sandbox is granted, and "
		                 "the server wasn't started with --allow-template %s: leave it out",
		                 name, name);
	decoded->job.template = chosen->name;
	return 0;
}

int decode_job(const json_t *message, struct decoded_request *decoded, struct error *err)
{
	int rc = decode_command(message, decoded, err);
	if (rc == 0)
		rc = decode_grants(json_object_get(message, "grants"), decoded, err);
	if (rc == 0)
		rc = decode_inputs(message, decoded, err);
	if (rc == 0)
		rc = decode_spaces(json_object_get(message, "spaces"), decoded, err);
	if (rc == 0)
		rc = decode_policy(json_object_get(message, "policy"), decoded, err);
	if (rc == 0)
		rc = decode_secrets(message, decoded, err);
	if (rc == 0)
		rc = decode_bytes(message, "template", &decoded->template, err);
	if (rc == 0)
		rc = decode_bytes(message, "from", &decoded->from, err);

	/* What a first command is given holds for the whole job, but for its terminal. */
	struct command_request *command = &decoded->command;
	decoded->job = (struct job_request){
		.tenant = json_get_text(message, "tenant"),
		.is_trial = json_get_flag(message, "trial"),
		.lifetime = duration_at(message, "lifetime", 0),
		.id = json_get_text(message, "id"),
		.env = TAKE(command->env),
		.labels = json_object_get(message, "labels"),
		.workdir = TAKE(command->workdir),
		.terminal = command->terminal && !command->argv,
		.template = decoded->template,
		.policy_name = decoded->policy_name,
		.policy_text = decoded->policy_text,
		.limits = decode_limits(message),
		.secrets = BUFFER_ITEMS(&decoded->secrets, struct job_secret),
		.secret_count = BUFFER_COUNT(&decoded->secrets, struct job_secret),
		.from = decoded->from,
		.grants = BUFFER_ITEMS(&decoded->grants, struct grant),
		.grant_count = BUFFER_COUNT(&decoded->grants, struct grant),
		.inputs = BUFFER_ITEMS(&decoded->inputs, struct job_input),
		.input_count = BUFFER_COUNT(&decoded->inputs, struct job_input),
		.spaces = BUFFER_ITEMS(&decoded->spaces, struct sandbox_space),
		.space_count = BUFFER_COUNT(&decoded->spaces, struct sandbox_space),
		.command = command->argv ? command : NULL,
		.keep = json_get_flag(message, "keep"),
	};
	command->timeout = 0;
	return rc;
}
