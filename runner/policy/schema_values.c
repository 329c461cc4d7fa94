/* schema_values.c - the kinds of value that schema.h offers to every table. */
#include <string.h>

#include "fs/base/path.h"
#include "fs/base/units.h"
#include "runner/policy/schema.h"

int schema_bool(const char *text, void *field, struct error *err)
{
	bool value = strcasecmp(text, "true") == 0;
	if (!value && strcasecmp(text, "false") != 0)
		return error_msg(err, EINVAL, "'%.60s' is neither true nor false", text);
	*(bool *)field = value;
	return 0;
}

/* Zero means "no limit" in some programs and "nothing" in others, so it is not guessed at. */
static int check_positive(int rc, const uint64_t *value, struct error *err)
{
	return rc == 0 && *value == 0 ? error_msg(err, ERANGE, "must be more than 0") : rc;
}

int schema_count(const char *text, void *field, struct error *err)
{
	return check_positive(count_parse(text, field, err), field, err);
}

int schema_size(const char *text, void *field, struct error *err)
{
	return check_positive(size_parse(text, field, err), field, err);
}

int schema_cpus(const char *text, void *field, struct error *err)
{
	return cpus_parse(text, field, err);
}

int schema_duration(const char *text, void *field, struct error *err)
{
	return duration_parse(text, field, err);
}

int schema_path(const char *text, void *field, struct error *err)
{
	if (*text != '/')
		return error_msg(err, EINVAL, "'%.200s' is not an absolute path", text);
	if (strstr(text, "/../") || strcmp(strrchr(text, '/'), "/..") == 0)
		return error_msg(err, EINVAL, "'%.200s' may not contain '..'", text);

	AUTO_BUFFER struct buffer path = { 0 };
	path_resolve_lexically(&path, text);
	char **out_path = field;
	*out_path = buffer_take(&path);
	return *out_path ? 0 : error_oom(err);
}
