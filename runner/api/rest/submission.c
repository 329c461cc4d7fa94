/* submission.c - reads the body of POST /v1/jobs into a job's specification.
 *
 * The body has `command`, `policyPath`, and the fields that runner/spec marks SET_BY_HTTP. Those
 * never include the host's paths or secrets: a template is the only way to either.
 */
#include "runner/api/rest/internal.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/api/http/json_fields.h"
#include "runner/spec/fields.h"

/* The `place` that json_fields_read() passes to the readers below. */
struct field_target {
	struct job_spec *spec;
	const struct spec_field *field; /* set for a field, */
	const struct limit_def *limit;  /* or for a limit */
};

/* The tables for json_fields_read(), and the target whose members their offsets name. */
struct body_reader {
	struct json_field fields[SPEC_FIELDS_MAX + 2], limit_fields[JOB_LIMIT_COUNT + 1];
	struct field_target targets[SPEC_FIELDS_MAX];
	size_t field_count, limit_count, target_count;

	char **argv;
	const char *policy_path;
};

/* Consumes `encoded`, which is the value as job_spec_encode() would write it. */
static int store(const struct field_target *target, json_t *encoded, struct error *err)
{
	AUTO_JSON json_t *value = encoded;
	return value ? target->field->type->decode(target->spec, target->field, value, err)
	             : error_oom(err);
}

static int read_boolean(const json_t *value, void *target, struct error *err)
{
	bool flag = false;
	return json_field_flag(value, &flag, err) ?: store(target, json_boolean(flag), err);
}

static int read_string(const json_t *value, void *target, struct error *err)
{
	const char *text = "";
	return json_field_text(value, &text, err) ?: store(target, wire_from_bytes(text), err);
}

static int read_duration(const json_t *value, void *target, struct error *err)
{
	int64_t duration = 0;
	return json_field_duration(value, &duration, err)
	               ?: store(target, json_integer(duration), err);
}

static int read_vector(json_field_reader *read, const json_t *value, void *target,
                       struct error *err)
{
	char **words = NULL;
	int rc = read(value, &words, err)
	                 ?: store(target, wire_from_vector((const char *const *)words), err);
	wire_vector_free(words);
	return rc;
}

static int read_strings(const json_t *value, void *target, struct error *err)
{
	return read_vector(json_field_string_array, value, target, err);
}

static int read_env(const json_t *value, void *target, struct error *err)
{
	return read_vector(json_field_env, value, target, err);
}

static int read_labels(const json_t *value, void *target, struct error *err)
{
	AUTO_JSON json_t *labels = NULL;
	return json_field_labels(value, &labels, err) ?: store(target, json_incref(labels), err);
}

static int read_limit(const json_t *value, void *place, struct error *err)
{
	static json_field_reader *const readers[] = {
		[LIMIT_UNIT_SIZE] = json_field_size,
		[LIMIT_UNIT_COUNT] = json_field_count,
		[LIMIT_UNIT_CPUS] = json_field_cpus,
		[LIMIT_UNIT_DURATION] = json_field_duration,
	};
	const struct field_target *target = place;
	uint64_t number = 0;
	return readers[target->limit->unit](value, &number, err)
	               ?: limit_override(&target->spec->limits, target->limit, number, err);
}

/* Returns the target's offset in the reader. */
static size_t add_target(struct body_reader *reader, struct field_target target)
{
	struct field_target *place = &reader->targets[reader->target_count++];
	*place = target;
	return (size_t)((char *)place - (char *)reader);
}

static void add_field(struct body_reader *reader, struct json_field field)
{
	reader->fields[reader->field_count++] = field;
}

static void add_limits(struct body_reader *reader, struct job_spec *spec)
{
	EACH_LIMIT (limit) {
		size_t offset = add_target(reader, (struct field_target){ spec, .limit = limit });
		struct json_field row = { limit->key, offset, read_limit };
		if (limit->is_top_level_in_http)
			add_field(reader, row);
		else
			reader->limit_fields[reader->limit_count++] = row;
	}
}

static void build_tables(struct body_reader *reader, struct job_spec *spec)
{
	static json_field_reader *const readers[] = {
		[HTTP_FORM_BOOLEAN] = read_boolean,   [HTTP_FORM_STRING] = read_string,
		[HTTP_FORM_DURATION] = read_duration, [HTTP_FORM_STRINGS] = read_strings,
		[HTTP_FORM_ENV] = read_env,           [HTTP_FORM_LABELS] = read_labels,
	};
	add_field(reader, (struct json_field){ "command", offsetof(struct body_reader, argv),
	                                       json_field_command });
	add_field(reader,
	          (struct json_field){ "policyPath", offsetof(struct body_reader, policy_path),
	                               json_field_text });
	EACH_SPEC_FIELD (field) {
		enum field_http_form form = field->type->http_form;
		if (field->setter != SET_BY_HTTP)
			continue;
		if (form == HTTP_FORM_LIMITS) {
			add_field(reader, (struct json_field){ field->key, 0,
			                                       .fields = reader->limit_fields });
		} else {
			size_t offset = add_target(reader, (struct field_target){ spec, field });
			add_field(reader, (struct json_field){ field->key, offset, readers[form] });
		}
	}
	add_limits(reader, spec);
}

/* Admission would refuse a bad policy too, but couldn't say which field is at fault. */
static int check_policy(const struct settings *settings, const char *path,
                        const struct buffer *text, struct error *err)
{
	struct policy *named = NULL, *effective = NULL;
	int rc = policy_parse(path, buffer_text(text), text->size, settings->default_policy, &named,
	                      err)
	                 ?: operator_network_apply(&settings->operator_network, named, named,
	                                           &effective, err);
	policy_free(named);
	policy_free(effective);
	return rc;
}

static int read_policy(const struct settings *settings, const char *path,
                       struct policy_source *source, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = policy_file_read(settings->policy_dir, path, &text, err)
	                 ?: check_policy(settings, path, &text, err);
	if (rc < 0)
		return error_wrap(err, rc, "policyPath");
	/* Without a text, the path would be taken for the name of a built-in policy. */
	*source = (struct policy_source){ strdup(path), strdup(buffer_text(&text)) };
	return source->name && source->text ? 0 : error_oom(err);
}

static int check_template(const struct settings *settings, const struct job_spec *spec,
                          struct error *err)
{
	const struct job_template *template;
	struct error why;
	if (templates_find_for(&settings->templates, spec->tenant, spec->template, &template,
	                       &why) < 0)
		return error_msg(err, EINVAL, "template: %s", why.text);
	return 0;
}

int submission_read(const struct http_call *call, struct job_spec *spec, char ***out_argv,
                    struct error *err)
{
	struct body_reader reader = { 0 };
	build_tables(&reader, spec);
	spec->tenant = strdup(call->key.tenant);
	int rc = spec->tenant ? json_fields_read(call->body, reader.fields, &reader, err)
	                      : error_oom(err);
	if (rc == 0 && spec->template)
		rc = check_template(call->settings, spec, err);
	if (rc == 0 && reader.policy_path)
		rc = read_policy(call->settings, reader.policy_path, &spec->policy, err);
	if (rc < 0)
		wire_vector_free(reader.argv);
	else
		*out_argv = reader.argv;
	return rc;
}
