#include "runner/api/http/json_fields.h"

#include <string.h>

#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/job/job.h"

static int error_type(const json_t *value, const char *wanted, struct error *err)
{
	static const char *const names[] = {
		[JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
		[JSON_INTEGER] = "a number", [JSON_REAL] = "a number",  [JSON_TRUE] = "true",
		[JSON_FALSE] = "false",      [JSON_NULL] = "null",
	};
	return error_msg(err, EINVAL, "must be %s, not %s", wanted, names[json_typeof(value)]);
}

static int error_unknown(const struct json_field *fields, struct error *err)
{
	AUTO_BUFFER struct buffer known = { 0 };
	for (const struct json_field *field = fields; field->name; field++)
		buffer_printf(&known, "%s%s", field == fields ? "" : ", ", field->name);
	return error_msg(err, EINVAL, "there is no such field; there are %s", buffer_text(&known));
}

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the tables */
int json_fields_read(const json_t *object, const struct json_field *fields, void *target,
                     struct error *err)
{
	const char *name;
	const json_t *value;
	json_object_foreach ((json_t *)object, name, value) {
		const struct json_field *field = fields;
		while (field->name && strcmp(field->name, name) != 0)
			field++;
		if (json_is_null(value) && field->name)
			continue;
		void *place = (char *)target + field->offset;
		bool is_nested = field->fields && json_is_object(value);
		int rc;
		if (field->read)
			rc = field->read(value, place, err);
		else if (!field->name)
			rc = error_unknown(fields, err);
		else if (is_nested)
			rc = json_fields_read(value, field->fields, place, err);
		else
			rc = error_type(value, "an object", err);
		if (rc < 0 && is_nested && err) {
			struct error inner = *err;
			return error_msg(err, -rc, "%s.%s", name, inner.text);
		}
		if (rc < 0)
			return error_wrap(err, rc, "%.100s", name);
	}
	return 0;
}

static int check_string(const json_t *value, struct error *err)
{
	if (!json_is_string(value))
		return error_type(value, "a string", err);
	if (strlen(json_string_value(value)) != json_string_length(value))
		return error_msg(err, EINVAL, "must have no NUL character");
	return 0;
}

int json_field_flag(const json_t *value, void *place, struct error *err)
{
	if (!json_is_boolean(value))
		return error_type(value, "true or false", err);
	*(bool *)place = json_is_true(value);
	return 0;
}

int json_field_text(const json_t *value, void *place, struct error *err)
{
	int rc = check_string(value, err);
	if (rc < 0)
		return rc;
	if (json_string_length(value) == 0)
		return error_msg(err, EINVAL, "must not be empty");
	*(const char **)place = json_string_value(value);
	return 0;
}

int json_field_string_array(const json_t *value, void *place, struct error *err)
{
	if (!json_is_array(value))
		return error_type(value, "an array of strings", err);
	char **words = *(char ***)place = calloc(json_array_size(value) + 1, sizeof(char *));
	for (size_t i = 0; words && i < json_array_size(value); i++) {
		const json_t *word = json_array_get(value, i);
		int rc = check_string(word, err);
		if (rc < 0)
			return error_wrap(err, rc, "item %zu", i + 1);
		words[i] = strdup(json_string_value(word));
		if (!words[i])
			return error_oom(err);
	}
	return words ? 0 : error_oom(err);
}

int json_field_command(const json_t *value, void *place, struct error *err)
{
	int rc = json_field_string_array(value, place, err);
	if (rc == 0 && json_string_length(json_array_get(value, 0)) == 0)
		return error_msg(err, EINVAL, "must start with the name of a program");
	return rc;
}

static int check_strings_by_name(const json_t *object, size_t most, struct error *err)
{
	if (!json_is_object(object))
		return error_type(object, "an object of strings", err);
	if (json_object_size(object) > most)
		return error_msg(err, EINVAL, "more than the limit of %zu", most);
	const char *name;
	const json_t *value;
	json_object_foreach ((json_t *)object, name, value) {
		if (!*name)
			return error_msg(err, EINVAL, "'': a name must not be empty");
		int rc = json_is_null(value) ? 0 : check_string(value, err);
		if (rc < 0)
			return error_wrap(err, rc, "'%.100s'", name);
	}
	return 0;
}

int json_field_env(const json_t *value, void *place, struct error *err)
{
	int rc = check_strings_by_name(value, SANDBOX_VARIABLES_MAX, err);
	if (rc < 0)
		return rc;
	char **next = *(char ***)place = calloc(json_object_size(value) + 1, sizeof(char *));
	if (!next)
		return error_oom(err);
	const char *name;
	const json_t *text;
	json_object_foreach ((json_t *)value, name, text) {
		if (strchr(name, '='))
			return error_msg(err, EINVAL, "'%.100s': a name must have no '='", name);
		if (json_is_null(text))
			continue;
		struct buffer pair = { 0 };
		buffer_printf(&pair, "%s=%s", name, json_string_value(text));
		*next = buffer_take(&pair);
		if (!*next++)
			return error_oom(err);
	}
	return 0;
}

int json_field_labels(const json_t *value, void *place, struct error *err)
{
	int rc = check_strings_by_name(value, LABELS_MAX, err);
	if (rc < 0)
		return rc;
	json_t *labels = *(json_t **)place = json_object(), *text;
	const char *name;
	json_object_foreach ((json_t *)value, name, text) {
		if (strlen(name) > LABEL_KEY_MAX || json_string_length(text) > LABEL_VALUE_MAX)
			return error_msg(err, EINVAL,
			                 "'%.40s': a name may have %d bytes, and a value %d", name,
			                 LABEL_KEY_MAX, LABEL_VALUE_MAX);
		if (!json_is_null(text) && json_object_set(labels, name, text) < 0)
			return error_oom(err);
	}
	return 0;
}

/* A number is read as its digits would be after a flag, so that both have one range. */
static int quantity_as_text(const json_t *value, struct buffer *text, struct error *err)
{
	if (json_is_integer(value)) {
		buffer_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_real(value)) {
		double real = json_real_value(value);
		bool is_whole = real >= 0x1p53 || real <= -0x1p53 || real == (double)(int64_t)real;
		buffer_printf(text, "%.*f", is_whole ? 0 : 9, real);
	} else if (!json_is_string(value)) {
		return error_type(value, "a number or a string", err);
	} else {
		int rc = check_string(value, err);
		if (rc < 0)
			return rc;
		buffer_printf(text, "%s", json_string_value(value));
	}
	return text->failed ? error_oom(err) : 0;
}

int json_field_duration(const json_t *value, void *place, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	return quantity_as_text(value, &text, err)
	               ?: duration_parse(buffer_text(&text), place, err);
}

static int read_quota(const json_t *value, int (*parse)(const char *, uint64_t *, struct error *),
                      uint64_t *quota, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = quantity_as_text(value, &text, err) ?: parse(buffer_text(&text), quota, err);
	return rc == 0 && *quota == 0 ? error_msg(err, ERANGE, "must be more than 0") : rc;
}

int json_field_size(const json_t *value, void *place, struct error *err)
{
	return read_quota(value, size_parse, place, err);
}

int json_field_count(const json_t *value, void *place, struct error *err)
{
	return read_quota(value, count_parse, place, err);
}

int json_field_cpus(const json_t *value, void *place, struct error *err)
{
	return read_quota(value, cpus_parse, place, err);
}
