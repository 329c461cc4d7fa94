/* fields.c - the readers of JSON fields that are special to E2B's requests. */
#include "runner/api/e2b/internal.h"

#include "fs/base/units.h"

int e2b_field_ignored(const json_t *value, void *place, struct error *err)
{
	return 0;
}

int e2b_field_optional_text(const json_t *value, void *place, struct error *err)
{
	return json_is_string(value) && json_string_length(value) == 0
	               ? 0
	               : json_field_text(value, place, err);
}

int e2b_field_uint32(const json_t *value, void *place, struct error *err)
{
	uint64_t count = (uint64_t)json_integer_value(value);
	bool is_number =
		json_is_integer(value) ||
		(json_is_string(value) && count_parse(json_string_value(value), &count, NULL) == 0);
	if (!is_number || count > UINT32_MAX)
		return error_msg(err, EINVAL, "must be a whole number from 0 to %u", UINT32_MAX);
	*(uint32_t *)place = (uint32_t)count;
	return 0;
}

int e2b_field_unknown(const json_t *value, void *place, struct error *err)
{
	return json_is_null(value) ? 0 : error_msg(err, ENOTSUP, "jobfs doesn't offer this");
}

int e2b_field_unsupported(const json_t *value, void *place, struct error *err)
{
	bool is_set = json_is_true(value) || json_is_number(value) ||
	              json_string_length(value) > 0 || json_array_size(value) > 0 ||
	              json_object_size(value) > 0;
	return is_set ? e2b_field_unknown(value, place, err) : 0;
}
