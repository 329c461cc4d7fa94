/* describe.c - a policy back in the shape of its file, with every value exact. */
#include <inttypes.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/policy/policy.h"

static json_t *describe_list(char *const *list)
{
	AUTO_JSON json_t *array = json_array();
	for (; list && *list; list++)
		if (json_array_append_new(array, json_string(*list)) < 0)
			return NULL;
	return TAKE(array);
}

/* A fraction of a second is written as a string, so that no JSON reader rounds it. */
static json_t *describe_duration(int64_t time)
{
	if (time % SECOND == 0)
		return json_integer(time / SECOND);
	char text[32];
	int size = snprintf(text, sizeof(text), "%" PRId64 ".%09" PRId64, time / SECOND,
	                    time % SECOND);
	while (text[size - 1] == '0')
		size--;
	return json_sprintf("%.*ss", size, text);
}

static json_t *describe_cpus(uint64_t millicpus)
{
	return millicpus % 1000 == 0 ? json_integer((json_int_t)millicpus / 1000)
	                             : json_real((double)millicpus / 1000);
}

static json_t *describe_limit(const struct limit_def *limit, uint64_t value)
{
	if (limit->unit == LIMIT_UNIT_DURATION)
		return describe_duration((int64_t)value);
	if (limit->unit == LIMIT_UNIT_CPUS)
		return describe_cpus(value);
	return json_integer((json_int_t)value);
}

/* Returns the limits of one section. A file spells "no limit" as 0 for a duration, and for any
 * other limit only by leaving the key out. */
static json_t *describe_limits(const struct policy *policy, enum limit_section section)
{
	AUTO_JSON json_t *object = json_object();
	EACH_LIMIT (limit) {
		uint64_t value = limit_get(&policy->limits, limit);
		bool has_key = value != limit->unlimited || limit->unit == LIMIT_UNIT_DURATION;
		if (limit->section == section && has_key &&
		    json_object_set_new(object, limit->key, describe_limit(limit, value)) < 0)
			return NULL;
	}
	return TAKE(object);
}

static json_t *describe_artifacts(const struct policy *policy)
{
	AUTO_JSON json_t *section = describe_limits(policy, LIMIT_SECTION_ARTIFACTS);
	json_t *extensions = describe_list(policy->allow_extensions);
	return json_object_set_new(section, "allow_extensions", extensions) < 0 ? NULL
	                                                                        : TAKE(section);
}

/* clang-format off */
json_t *policy_describe(const struct policy *policy)
{
	return json_pack("{s:i, s:{s:o, s:o, s:b}, s:{s:s}, s:{s:I, s:I}, s:o, s:o, s:o}",
	                 "version", POLICY_VERSION,
	                 "filesystem_policy",
	                     "read_only", describe_list(policy->read_only),
	                     "read_write", describe_list(policy->read_write),
	                     "include_workdir", policy->include_workdir,
	                 "landlock",
	                     "compatibility", policy->best_effort ? "best_effort" : "hard_requirement",
	                 "process",
	                     "run_as_user", (json_int_t)policy->uid,
	                     "run_as_group", (json_int_t)policy->gid,
	                 "artifacts", describe_artifacts(policy),
	                 "limits", describe_limits(policy, LIMIT_SECTION_LIMITS),
	                 "network_policies", policy->network ? json_deep_copy(policy->network)
	                                                     : json_object());
}
/* clang-format on */
