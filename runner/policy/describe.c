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

/* A fraction goes as text, which no reader rounds. */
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

/* A file has no way to spell "no limit" but to leave the key out. */
static json_t *add_if(bool wanted, json_t *section, const char *key, json_t *value)
{
	if (!wanted) {
		json_decref(value);
	} else if (json_object_set_new(section, key, value) < 0) {
		json_decref(section);
		return NULL;
	}
	return section;
}

/* clang-format off */
static json_t *describe_artifacts(const struct policy *policy)
{
	json_t *section = json_pack("{s:I, s:I, s:o}",
	                            "max_bytes", (json_int_t)policy->max_bytes,
	                            "max_files", (json_int_t)policy->max_files,
	                            "allow_extensions", describe_list(policy->allow_extensions));
	return add_if(policy->max_file_bytes < INT64_MAX, section, "max_file_bytes",
	              json_integer((json_int_t)policy->max_file_bytes));
}

static json_t *describe_limits(const struct policy *policy)
{
	json_t *section = json_pack("{s:I, s:o, s:o}",
	                            "scratch", (json_int_t)policy->scratch_bytes,
	                            "timeout", describe_duration(policy->timeout),
	                            "idle_timeout", describe_duration(policy->idle_timeout));
	section = add_if(policy->memory_bytes, section, "memory",
	                 json_integer((json_int_t)policy->memory_bytes));
	section = add_if(policy->millicpus, section, "cpus", describe_cpus(policy->millicpus));
	return add_if(policy->pids, section, "pids", json_integer((json_int_t)policy->pids));
}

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
	                 "limits", describe_limits(policy),
	                 "network_policies", policy->network ? json_deep_copy(policy->network)
	                                                     : json_object());
}
/* clang-format on */
