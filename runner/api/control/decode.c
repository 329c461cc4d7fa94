#include "runner/api/control/decode.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/connection.h"

void decoded_request_free(struct decoded_request *decoded)
{
	job_spec_free(&decoded->spec);
	wire_vector_free(decoded->argv);
	wire_vector_free(decoded->env);
	free(decoded->workdir);
	free(decoded->user);
	free(decoded->term);
}

int decode_bytes(const json_t *message, const char *key, char **out_bytes, struct error *err)
{
	const json_t *value = json_object_get(message, key);
	return value && !(*out_bytes = wire_to_bytes(value)) ? error_malformed_request(err, key)
	                                                     : 0;
}

/* Leaves *out_vector as it is if the message has no such field. */
static int decode_vector(const json_t *message, const char *key, char ***out_vector,
                         struct error *err)
{
	const json_t *value = json_object_get(message, key);
	return value && !(*out_vector = wire_to_vector(value)) ? error_malformed_request(err, key)
	                                                       : 0;
}

struct terminal_size decode_terminal_size(const json_t *message)
{
	return (struct terminal_size){ (uint16_t)json_get_count(message, "rows"),
		                       (uint16_t)json_get_count(message, "columns") };
}

/* Decodes the fields that describe the command in both `run` and `exec`. */
static int decode_command_io(const json_t *message, struct decoded_request *decoded,
                             struct error *err)
{
	int rc = decode_vector(message, "command", &decoded->argv, err)
	                 ?: decode_bytes(message, "term", &decoded->term, err);
	decoded->command = (struct command_request){
		.argv = (const char *const *)decoded->argv,
		.detached = json_get_flag(message, "detach"),
		.awaits_output = json_get_flag(message, "awaits_output"),
		.terminal = json_get_flag(message, "tty"),
		.window = decode_terminal_size(message),
		.term = decoded->term,
	};
	return rc;
}

int decode_command(const json_t *message, struct decoded_request *decoded, struct error *err)
{
	int rc = decode_command_io(message, decoded, err);
	if (rc < 0)
		return rc;
	rc = decode_vector(message, "env", &decoded->env, err)
	             ?: decode_bytes(message, "workdir", &decoded->workdir, err);
	if (rc == 0)
		rc = decode_bytes(message, "user", &decoded->user, err);
	decoded->command.user = decoded->user;
	decoded->command.env = (const char *const *)decoded->env;
	decoded->command.workdir = decoded->workdir;
	/* The timeout is capped so that adding it to a time can't overflow. */
	uint64_t timeout = json_get_count(message, "timeout");
	decoded->command.timeout = (int64_t)MIN(timeout, INT64_MAX / 2);
	return rc;
}

int decode_job(const json_t *message, struct decoded_request *decoded, struct error *err)
{
	int rc = decode_command_io(message, decoded, err)
	                 ?: job_spec_decode(message, SET_BY_HOST, &decoded->spec, err);
	/* With a first command, `tty` applies to that command alone. */
	if (decoded->argv)
		decoded->spec.terminal = false;
	decoded->job = (struct job_request){
		.spec = &decoded->spec,
		.command = decoded->argv ? &decoded->command : NULL,
		.keep = json_get_flag(message, "keep"),
	};
	return rc;
}

int decode_policy(const json_t *policy, struct decoded_request *decoded, struct error *err)
{
	return policy_source_decode(policy, &decoded->spec.policy, err);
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
	const char *own = decoded->spec.template;
	const struct job_template *chosen;
	name = name ? templates_effective_name(templates, name) : NULL;
	if (!name || (own && strcmp(name, own) == 0))
		return 0;
	int rc = templates_find(templates, name, &chosen, err);
	if (rc < 0)
		return rc;
	bool grants =
		chosen->has_own_policy || chosen->input_count > 0 || chosen->secrets || chosen->env;
	if ((own || grants) && !is_listed(json_object_get(message, "allowed_templates"), name))
		return error_msg(err, EPERM,
		                 "the template '%s' would change what the sandbox is granted, and "
		                 "the server wasn't started with --allow-template %s: leave it out",
		                 name, name);
	free(decoded->spec.template);
	decoded->spec.template = strdup(chosen->name);
	return decoded->spec.template ? 0 : error_oom(err);
}
