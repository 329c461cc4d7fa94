/* No field here leads to a request's grants or secrets: a template is the only way to those. */
#include "runner/api/rest/internal.h"

#include <string.h>

#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/api/http/json_fields.h"

static int field_id(const json_t *value, void *place, struct error *err)
{
	return json_field_text(value, place, err)
	               ?: id_check("job id", json_string_value(value), err);
}

static int field_memory(const json_t *value, void *place, struct error *err)
{
	int rc = json_field_size(value, place, err);
	if (rc == 0 && *(uint64_t *)place < SANDBOX_MEMORY_MIN)
		return error_msg(err, ERANGE, "no command can run in less than %s",
		                 size_format(SANDBOX_MEMORY_MIN).text);
	return rc;
}

#define LIMIT(member) offsetof(struct policy_overrides, member)
#define AT(member) offsetof(struct submission, member)

static const struct json_field limit_fields[] = {
	{ "max_bytes", LIMIT(max_bytes), json_field_size },
	{ "max_file_bytes", LIMIT(max_file_bytes), json_field_size },
	{ "max_files", LIMIT(max_files), json_field_count },
	{ "memory", LIMIT(memory_bytes), field_memory },
	{ "cpus", LIMIT(millicpus), json_field_cpus },
	{ "pids", LIMIT(pids), json_field_count },
	{ "scratch", LIMIT(scratch_bytes), json_field_size },
	{ "idle_timeout", LIMIT(idle_timeout), json_field_duration },
	{ 0 },
};

static const struct json_field fields[] = {
	{ "command", AT(argv), json_field_command },
	{ "id", AT(job.id), field_id },
	{ "policyPath", AT(job.policy_name), json_field_text },
	{ "template", AT(job.template), json_field_text },
	{ "env", AT(env), json_field_env },
	{ "labels", AT(labels), json_field_labels },
	{ "timeout", AT(job.limits.timeout), json_field_duration },
	{ "spaces", AT(space_args), json_field_string_array },
	{ "from", AT(job.from), json_field_text },
	{ "input_jobs", AT(input_args), json_field_string_array },
	{ "limits", AT(job.limits), .fields = limit_fields },
	{ 0 },
};

/* NAME or NAME:ro, which is split where it lies. */
static int add_space(struct buffer *spaces, char *word, struct error *err)
{
	char *mode = strchrnul(word, ':');
	if (*mode && strcmp(mode, ":ro") != 0)
		return error_msg(err, EINVAL, "'%.100s' is neither NAME nor NAME:ro", word);
	struct sandbox_space space = { word, *mode != '\0' };
	*mode = '\0';
	BUFFER_EACH (const struct sandbox_space, earlier, spaces)
		if (strcmp(earlier->name, word) == 0)
			return error_msg(err, EINVAL, "'%.100s' is given twice", word);
	if (BUFFER_COUNT(spaces, struct sandbox_space) == SANDBOX_SPACES_MAX)
		return error_msg(err, EINVAL, "more than the limit of %d", SANDBOX_SPACES_MAX);
	return buffer_append(spaces, &space, sizeof(space)) ? id_check("space name", word, err)
	                                                    : error_oom(err);
}

/* JOB[@N][:NAME], likewise. */
static int add_input(struct buffer *inputs, char *word, struct error *err)
{
	const char *revision = strsep(&word, ":");
	struct job_input input = { revision, word };
	if (BUFFER_COUNT(inputs, struct job_input) == SANDBOX_GRANTS_MAX)
		return error_msg(err, EINVAL, "more than the limit of %d", SANDBOX_GRANTS_MAX);
	return buffer_append(inputs, &input, sizeof(input)) ? 0 : error_oom(err);
}

static int split_words(struct submission *submission, struct error *err)
{
	for (char **word = submission->space_args; word && *word; word++) {
		int rc = add_space(&submission->spaces, *word, err);
		if (rc < 0)
			return error_wrap(err, rc, "spaces");
	}
	for (char **word = submission->input_args; word && *word; word++) {
		int rc = add_input(&submission->inputs, *word, err);
		if (rc < 0)
			return error_wrap(err, rc, "input_jobs");
	}
	return 0;
}

/* The job would refuse a bad one too, but couldn't say which field is at fault. */
static int read_policy(const struct settings *settings, struct submission *submission,
                       struct error *err)
{
	const char *path = submission->job.policy_name;
	struct buffer *text = &submission->policy_text;
	struct policy *named = NULL, *effective = NULL;
	int rc = policy_file_read(settings->policy_dir, path, text, err);
	if (rc == 0)
		rc = policy_parse(path, buffer_text(text), text->size, settings->default_policy,
		                  &named, err);
	if (rc == 0)
		rc = operator_network_apply(&settings->operator_network, named, named, &effective,
		                            err);
	policy_free(named);
	policy_free(effective);
	/* Never NULL, which would make the path the name of a built-in policy. */
	submission->job.policy_text = buffer_text(text);
	return rc < 0 ? error_wrap(err, rc, "policyPath") : 0;
}

static int check_template(const struct settings *settings, const char *name, struct error *err)
{
	const struct job_template *template;
	struct error why;
	if (templates_find(&settings->templates, name, &template, &why) < 0)
		return error_msg(err, EINVAL, "template: %s", why.text);
	return 0;
}

int submission_read(const struct http_call *call, struct submission *submission, struct error *err)
{
	struct job_request *job = &submission->job;
	*submission = (struct submission){
		.job = { .tenant = call->key.tenant,
		         .is_remote = true,
		         .limits = { .timeout = -1, .idle_timeout = -1 } },
	};
	int rc = json_fields_read(call->body, fields, submission, err)
	                 ?: split_words(submission, err);
	if (rc == 0 && job->template)
		rc = check_template(call->settings, job->template, err);
	if (rc == 0 && job->policy_name)
		rc = read_policy(call->settings, submission, err);

	submission->command = (struct command_request){
		.argv = (const char *const *)submission->argv,
		.detached = true,
	};
	job->command = submission->argv ? &submission->command : NULL;
	job->env = (const char *const *)submission->env;
	job->labels = submission->labels;
	job->spaces = BUFFER_ITEMS(&submission->spaces, struct sandbox_space);
	job->space_count = BUFFER_COUNT(&submission->spaces, struct sandbox_space);
	job->inputs = BUFFER_ITEMS(&submission->inputs, struct job_input);
	job->input_count = BUFFER_COUNT(&submission->inputs, struct job_input);
	return rc;
}

void submission_free(struct submission *submission)
{
	wire_vector_free(submission->argv);
	wire_vector_free(submission->env);
	wire_vector_free(submission->space_args);
	wire_vector_free(submission->input_args);
	json_decref(submission->labels);
	buffer_free(&submission->spaces);
	buffer_free(&submission->inputs);
	buffer_free(&submission->policy_text);
}
