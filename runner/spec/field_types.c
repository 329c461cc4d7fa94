/* field_types.c - parsing, encoding, decoding and freeing each type of field in fields.h. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/spec/fields.h"

#define MEMBER(type, spec, field) (*(type *)(void *)((char *)(spec) + (field)->offset))

static int error_malformed(struct error *err)
{
	return error_msg(err, EINVAL, "the value is malformed");
}

/* Booleans */

static int parse_bool(struct job_spec *spec, const struct spec_field *field, const char *word,
                      struct error *err)
{
	MEMBER(bool, spec, field) = true;
	return 0;
}

static json_t *encode_bool(const struct job_spec *spec, const struct spec_field *field)
{
	return MEMBER(bool, spec, field) ? json_true() : json_null();
}

static int decode_bool(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                       struct error *err)
{
	if (!json_is_boolean(value))
		return error_malformed(err);
	MEMBER(bool, spec, field) = json_is_true(value);
	return 0;
}

const struct field_type field_type_bool = { HTTP_FORM_BOOLEAN, parse_bool, encode_bool,
	                                    decode_bool };

/* Choices */

static int parse_choice(struct job_spec *spec, const struct spec_field *field, const char *flag,
                        struct error *err)
{
	enum spec_choice *choice = &MEMBER(enum spec_choice, spec, field);
	enum spec_choice wanted = strcmp(flag, field->flags[0].name) == 0 ? CHOICE_YES : CHOICE_NO;
	if (*choice != CHOICE_UNSET && *choice != wanted)
		return error_msg(err, EINVAL, "choose %s or %s, not both", field->flags[0].name,
		                 field->flags[1].name);
	*choice = wanted;
	return 0;
}

static json_t *encode_choice(const struct job_spec *spec, const struct spec_field *field)
{
	enum spec_choice choice = MEMBER(enum spec_choice, spec, field);
	return choice == CHOICE_UNSET ? json_null() : json_boolean(choice == CHOICE_YES);
}

static int decode_choice(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                         struct error *err)
{
	if (!json_is_boolean(value))
		return error_malformed(err);
	MEMBER(enum spec_choice, spec, field) = json_is_true(value) ? CHOICE_YES : CHOICE_NO;
	return 0;
}

const struct field_type field_type_choice = { HTTP_FORM_BOOLEAN, parse_choice, encode_choice,
	                                      decode_choice };

/* Durations */

static int parse_duration(struct job_spec *spec, const struct spec_field *field, const char *word,
                          struct error *err)
{
	return duration_parse(word, &MEMBER(int64_t, spec, field), err);
}

static json_t *encode_duration(const struct job_spec *spec, const struct spec_field *field)
{
	int64_t duration = MEMBER(int64_t, spec, field);
	return duration ? json_integer(duration) : json_null();
}

static int decode_duration(struct job_spec *spec, const struct spec_field *field,
                           const json_t *value, struct error *err)
{
	if (!json_is_integer(value) || json_integer_value(value) < 0)
		return error_malformed(err);
	/* The duration is capped so that adding it to a time can't overflow. */
	MEMBER(int64_t, spec, field) = MIN(json_integer_value(value), INT64_MAX / 2);
	return 0;
}

const struct field_type field_type_duration = { HTTP_FORM_DURATION, parse_duration, encode_duration,
	                                        decode_duration };

/* Strings */

static int check_word(const struct spec_field *field, const char *word, struct error *err)
{
	return field->check ? field->check(word, err) : 0;
}

static void free_string(struct job_spec *spec, const struct spec_field *field)
{
	free(MEMBER(char *, spec, field));
}

static int parse_string(struct job_spec *spec, const struct spec_field *field, const char *word,
                        struct error *err)
{
	int rc = check_word(field, word, err);
	if (rc < 0)
		return rc;
	free_string(spec, field);
	MEMBER(char *, spec, field) = strdup(word);
	return MEMBER(char *, spec, field) ? 0 : error_oom(err);
}

static json_t *encode_string(const struct job_spec *spec, const struct spec_field *field)
{
	const char *string = MEMBER(char *, spec, field);
	return string ? wire_from_bytes(string) : json_null();
}

static int decode_string(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                         struct error *err)
{
	AUTO_FREE char *word = wire_to_bytes(value);
	return word ? field->type->parse(spec, field, word, err) : error_malformed(err);
}

const struct field_type field_type_string = { HTTP_FORM_STRING, parse_string, encode_string,
	                                      decode_string, free_string };

static int parse_artifacts_dir(struct job_spec *spec, const struct spec_field *field,
                               const char *word, struct error *err)
{
	AUTO_FREE char *path = NULL;
	return artifacts_dir_parse(word, &path, err) ?: parse_string(spec, field, path, err);
}

const struct field_type field_type_artifacts_dir = { HTTP_FORM_STRING, parse_artifacts_dir,
	                                             encode_string, decode_string, free_string };

/* Lists of strings */

static int check_count(const struct spec_field *field, size_t count, struct error *err)
{
	if (count > field->max_items)
		return error_msg(err, EINVAL, "more than the limit of %zu", field->max_items);
	return 0;
}

static int parse_strings(struct job_spec *spec, const struct spec_field *field, const char *word,
                         struct error *err)
{
	char ***vector = &MEMBER(char **, spec, field);
	int rc = check_word(field, word, err)
	                 ?: check_count(field, vector_count((const char *const *)*vector) + 1, err);
	return rc < 0 ? rc : vector_append(vector, word, err);
}

static json_t *encode_strings(const struct job_spec *spec, const struct spec_field *field)
{
	const char *const *vector = MEMBER(const char *const *, spec, field);
	return vector && *vector ? wire_from_vector(vector) : json_null();
}

static int decode_strings(struct job_spec *spec, const struct spec_field *field,
                          const json_t *value, struct error *err)
{
	if (!json_is_array(value))
		return error_malformed(err);
	int rc = check_count(field, json_array_size(value), err);
	if (rc < 0 || json_array_size(value) == 0)
		return rc;
	char **vector = MEMBER(char **, spec, field) = wire_to_vector(value);
	if (!vector)
		return error_malformed(err);
	for (; rc == 0 && *vector; vector++)
		rc = check_word(field, *vector, err);
	return rc;
}

static void free_strings(struct job_spec *spec, const struct spec_field *field)
{
	wire_vector_free(MEMBER(char **, spec, field));
}

const struct field_type field_type_strings = { HTTP_FORM_STRINGS, parse_strings, encode_strings,
	                                       decode_strings, free_strings };
const struct field_type field_type_env = { HTTP_FORM_ENV, parse_strings, encode_strings,
	                                   decode_strings, free_strings };

/* Labels */

static int parse_labels(struct job_spec *spec, const struct spec_field *field, const char *word,
                        struct error *err)
{
	if (!spec->labels && !(spec->labels = json_object()))
		return error_oom(err);
	return labels_add(spec->labels, word, err) ?: labels_check(spec->labels, err);
}

static json_t *encode_labels(const struct job_spec *spec, const struct spec_field *field)
{
	return spec->labels ? json_deep_copy(spec->labels) : json_null();
}

static int decode_labels(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                         struct error *err)
{
	int rc = labels_check(value, err);
	if (rc < 0)
		return rc;
	spec->labels = json_deep_copy(value);
	return spec->labels ? 0 : error_oom(err);
}

static void free_labels(struct job_spec *spec, const struct spec_field *field)
{
	json_decref(spec->labels);
}

const struct field_type field_type_labels = { HTTP_FORM_LABELS, parse_labels, encode_labels,
	                                      decode_labels, free_labels };

/* The policy */

static json_t *encode_policy(const struct job_spec *spec, const struct spec_field *field)
{
	return spec->policy.name ? policy_source_encode(&spec->policy) : json_null();
}

static int decode_policy(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                         struct error *err)
{
	return policy_source_decode(value, &spec->policy, err);
}

static void free_policy(struct job_spec *spec, const struct spec_field *field)
{
	policy_source_free(&spec->policy);
}

const struct field_type field_type_policy = { HTTP_FORM_NONE, NULL, encode_policy, decode_policy,
	                                      free_policy };

/* Limits, as {key: integer} for those that are overridden */

static json_t *encode_limits(const struct job_spec *spec, const struct spec_field *field)
{
	AUTO_JSON json_t *object = job_limits_encode(&spec->limits.values);
	if (!object)
		return NULL;
	EACH_LIMIT (limit)
		if (!spec->limits.is_set[limit - limit_defs])
			json_object_del(object, limit->key);
	return json_object_size(object) > 0 ? TAKE(object) : json_null();
}

static int decode_limits(struct job_spec *spec, const struct spec_field *field,
                         const json_t *object, struct error *err)
{
	if (!json_is_object(object))
		return error_malformed(err);
	EACH_LIMIT (limit) {
		const json_t *value = json_object_get(object, limit->key);
		if (!value)
			continue;
		json_int_t number = json_integer_value(value);
		int rc = json_is_integer(value) && number >= 0
		                 ? limit_override(&spec->limits, limit, (uint64_t)number, err)
		                 : error_malformed(err);
		if (rc < 0)
			return error_wrap(err, rc, "%s", limit->key);
	}
	return 0;
}

const struct field_type field_type_limits = { HTTP_FORM_LIMITS, NULL, encode_limits,
	                                      decode_limits };

/* The host's paths */

static json_t *encode_grants(const struct job_spec *spec, const struct spec_field *field)
{
	return spec->grant_count ? grant_list_encode(spec->grants, spec->grant_count) : json_null();
}

static int decode_grants(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                         struct error *err)
{
	int rc = grant_list_decode(value, &spec->grants, &spec->grant_count, err);
	if (rc < 0)
		return rc;
	/* The other kinds are opened with the daemon's rights, so no request may name them. */
	for (size_t i = 0; i < spec->grant_count; i++)
		if (spec->grants[i].kind != GRANT_INPUT && spec->grants[i].kind != GRANT_COPY)
			return error_malformed(err);
	return 0;
}

static void free_grants(struct job_spec *spec, const struct spec_field *field)
{
	grant_list_free(spec->grants, spec->grant_count);
}

const struct field_type field_type_grants = { HTTP_FORM_NONE, NULL, encode_grants, decode_grants,
	                                      free_grants };

/* Spaces */

static int parse_spaces(struct job_spec *spec, const struct spec_field *field, const char *word,
                        struct error *err)
{
	return space_list_add(&spec->spaces, &spec->space_count, word, err);
}

static json_t *encode_spaces(const struct job_spec *spec, const struct spec_field *field)
{
	return spec->space_count ? space_list_encode(spec->spaces, spec->space_count) : json_null();
}

static int decode_spaces(struct job_spec *spec, const struct spec_field *field, const json_t *value,
                         struct error *err)
{
	return space_list_decode(value, &spec->spaces, &spec->space_count, err);
}

static void free_spaces(struct job_spec *spec, const struct spec_field *field)
{
	space_list_free(spec->spaces, spec->space_count);
}

const struct field_type field_type_spaces = { HTTP_FORM_STRINGS, parse_spaces, encode_spaces,
	                                      decode_spaces, free_spaces };
