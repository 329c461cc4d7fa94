#include "runner/spec/limit.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"

#define HAS_CEILING true
#define HAS_NO_CEILING false
#define LIMIT_DEF(member, key, unit, section, ceiling, ...)                                        \
	{ key,                                                                                     \
	  offsetof(struct job_limits, member),                                                     \
	  LIMIT_UNIT_##unit,                                                                       \
	  LIMIT_SECTION_##section,                                                                 \
	  .has_ceiling = HAS_##ceiling,                                                            \
	  __VA_ARGS__ },

const struct limit_def limit_defs[JOB_LIMIT_COUNT] = { JOB_LIMIT_TABLE(LIMIT_DEF) };

/* A duration is never negative, so it can be read and written as unsigned. */
uint64_t limit_get(const struct job_limits *limits, const struct limit_def *limit)
{
	return *(const uint64_t *)(const void *)((const char *)limits + limit->offset);
}

void limit_set(struct job_limits *limits, const struct limit_def *limit, uint64_t value)
{
	*(uint64_t *)(void *)((char *)limits + limit->offset) = value;
}

int limit_parse(const struct limit_def *limit, const char *text, uint64_t *out_value,
                struct error *err)
{
	switch (limit->unit) {
	case LIMIT_UNIT_SIZE:
		return size_parse(text, out_value, err);
	case LIMIT_UNIT_CPUS:
		return cpus_parse(text, out_value, err);
	case LIMIT_UNIT_DURATION:
		return duration_parse(text, (int64_t *)out_value, err);
	case LIMIT_UNIT_COUNT:
		break;
	}
	return count_parse(text, out_value, err);
}

struct short_text limit_format(const struct limit_def *limit, uint64_t value)
{
	switch (limit->unit) {
	case LIMIT_UNIT_SIZE:
		return size_format(value);
	case LIMIT_UNIT_CPUS:
		return cpus_format(value);
	case LIMIT_UNIT_DURATION:
		return duration_format((int64_t)value);
	case LIMIT_UNIT_COUNT:
		break;
	}
	struct short_text count;
	(void)snprintf(count.text, sizeof(count.text), "%" PRIu64, value);
	return count;
}

json_t *job_limits_encode(const struct job_limits *limits)
{
	AUTO_JSON json_t *object = json_object();
	EACH_LIMIT (limit)
		if (json_object_set_new(object, limit->key,
		                        json_integer((json_int_t)limit_get(limits, limit))) < 0)
			return NULL;
	return TAKE(object);
}

struct job_limits job_limits_decode(const json_t *object)
{
	struct job_limits limits = { 0 };
	EACH_LIMIT (limit)
		limit_set(&limits, limit, json_get_count(object, limit->key));
	return limits;
}

int limit_override(struct limit_overrides *overrides, const struct limit_def *limit, uint64_t value,
                   struct error *err)
{
	if (limit->unit == LIMIT_UNIT_DURATION)
		value = MIN(value, INT64_MAX / 2); /* so that adding it to a time can't overflow */
	else if (value == 0)
		return error_msg(err, ERANGE, "must be more than 0");
	if (value < limit->minimum)
		return error_msg(err, ERANGE, "no command can run in less than %s",
		                 limit_format(limit, limit->minimum).text);
	limit_set(&overrides->values, limit, value);
	overrides->is_set[limit - limit_defs] = true;
	return 0;
}

struct job_limits job_limits_resolve(const struct job_limits *of_policy,
                                     const struct limit_overrides *overrides,
                                     const struct job_limits *ceilings)
{
	struct job_limits resolved = { 0 };
	EACH_LIMIT (limit) {
		bool is_overridden = overrides->is_set[limit - limit_defs];
		uint64_t value = limit_get(is_overridden ? &overrides->values : of_policy, limit);
		uint64_t ceiling = limit_get(ceilings, limit);
		if (ceiling) {
			uint64_t enforced = value ?: limit->implicit;
			value = enforced ? MIN(enforced, ceiling) : ceiling;
		}
		limit_set(&resolved, limit, value);
	}
	return resolved;
}
