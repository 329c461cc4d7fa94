/* limit_hints.c - messages on the limits that a job or a command has met, and on how to raise
 * them. */
#include <stdarg.h>

#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/internal.h"

struct limit_hits job_get_limit_hits(struct job *job)
{
	struct volume_usage usage = volume_usage(job->files.artifacts);
	struct limit_hits hits = { .artifacts = usage.limit_hits,
		                   .logs = volume_usage(job->files.logs).limit_hits,
		                   .limits_reached = usage.limits_reached };
	for (size_t i = 0; i < job->plan.spec.space_count; i++)
		hits.spaces[i] = volume_usage(job->files.spaces[i]).limit_hits;
	if (job->files.root)
		hits.root = volume_usage(job->files.root).limit_hits;
	egress_totals(job_egress(job), hits.network);
	HOLD(&job->lock);
	hits.oom_kills = job_get_usage(job).oom_kills;
	return hits;
}

void limit_hints_add(json_t *hints, const char *format, ...)
{
	char text[1200];
	va_list args;
	va_start(args, format);
	(void)vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	json_array_append_new(hints, wire_from_bytes(text));
}

/* If the quota is at the operator's ceiling, the flag alone would change nothing. */
static void add_quota_hint(json_t *hints, const char *key, const char *flag, const char *limit,
                           bool at_ceiling)
{
	limit_hints_add(hints, "reached the quota %s (%s): raise it with %s%s%s%s", key, limit,
	                flag, at_ceiling ? " and limits." : "", at_ceiling ? key : "",
	                at_ceiling ? " in the store's config.yaml" : "");
}

static void add_quota_hints(json_t *hints, struct job *job, unsigned reached)
{
	const struct quotas quotas = plan_quotas(&job->plan);
	const struct job_limits *ceilings = &job->jobs->config.ceilings;
	char files[40];
	(void)snprintf(files, sizeof(files), "%llu files", (unsigned long long)quotas.files);

	if (reached & LIMIT_BYTES)
		add_quota_hint(hints, "max_bytes", "--max-bytes", size_format(quotas.bytes).text,
		               quotas.bytes == ceilings->max_bytes);
	if (reached & LIMIT_FILE_BYTES)
		add_quota_hint(hints, "max_file_bytes", "--max-file-bytes",
		               size_format(quotas.file_bytes).text,
		               quotas.file_bytes == ceilings->max_file_bytes);
	if (reached & LIMIT_FILES)
		add_quota_hint(hints, "max_files", "--max-files", files,
		               quotas.files == ceilings->max_files);
	if (reached & LIMIT_NAMES)
		add_quota_hint(hints, "max_files", "--max-files", "its room for paths and links",
		               quotas.files == ceilings->max_files);
}

static void add_root_hint(json_t *hints, struct job *job, enum end_reason end_reason)
{
	struct volume_usage usage = volume_usage(job->files.root);
	struct error why;
	if (!(usage.last & (LIMIT_STORE | LIMIT_STORE_ERROR)))
		add_quota_hint(hints, "root_bytes", "--root-bytes",
		               usage.last & (LIMIT_BYTES | LIMIT_FILE_BYTES)
		                       ? size_format(usage.quotas.bytes).text
		                       : "its room for files",
		               usage.quotas.bytes == job->jobs->config.ceilings.root_bytes);
	else if (end_reason != END_STORE_ERROR &&
	         volume_last_store_error(job->files.root, &why) < 0)
		limit_hints_add(hints, "its root: %s", why.text);
}

static const char *space_limit_key(unsigned limit)
{
	if (limit == LIMIT_BYTES)
		return "space_bytes";
	return limit == LIMIT_FILE_BYTES ? "max_file_bytes" : "max_files";
}

static void add_space_hints(json_t *hints, struct job *job, const struct limit_hits *before)
{
	for (size_t i = 0; i < job->plan.spec.space_count; i++) {
		struct volume_usage usage = volume_usage(job->files.spaces[i]);
		const struct sandbox_space *space = &job->plan.spec.spaces[i];
		struct error why;
		if (space->read_only || usage.limit_hits == before->spaces[i])
			continue;
		if (usage.last & (LIMIT_STORE | LIMIT_STORE_ERROR) &&
		    volume_last_store_error(job->files.spaces[i], &why) < 0)
			limit_hints_add(hints, "the space %s: %s", space->name, why.text);
		else
			limit_hints_add(hints,
			                "the space %s reached a quota: "
			                "raise limits.%s in the store's config.yaml",
			                space->name, space_limit_key(usage.last));
	}
}

static void add_memory_hint(json_t *hints, const struct job *job, uint64_t kills)
{
	uint64_t limit = job->plan.policy->limits.memory_bytes;
	bool at_ceiling = limit && limit == job->jobs->config.ceilings.memory_bytes;
	limit_hints_add(
		hints,
		"out of memory: %llu process%s killed at the limit%s%s: raise it with --memory%s",
		(unsigned long long)kills, kills == 1 ? " was" : "es were", limit ? " of " : "",
		limit ? size_format(limit).text : "",
		at_ceiling ? " and limits.memory in the store's config.yaml" : "");
}

json_t *limit_hints_build(struct job *job, const struct limit_hits *before,
                          enum end_reason end_reason)
{
	json_t *hints = json_array();
	struct limit_hits now = job_get_limit_hits(job);
	unsigned reached = now.limits_reached & ~before->limits_reached;
	if (now.artifacts != before->artifacts)
		reached |= volume_usage(job->files.artifacts).last;
	add_quota_hints(hints, job, reached);
	if (now.root != before->root)
		add_root_hint(hints, job, end_reason);
	add_space_hints(hints, job, before);
	if (now.oom_kills > before->oom_kills)
		add_memory_hint(hints, job, now.oom_kills - before->oom_kills);
	egress_add_hints(job_egress(job), before->network, job->entry.name, hints);

	struct error why;
	bool logs_refused = now.logs != before->logs;
	if (end_reason != END_STORE_ERROR &&
	    ((reached & LIMIT_STORE && volume_last_store_error(job->files.artifacts, &why) < 0) ||
	     (logs_refused && volume_last_store_error(job->files.logs, &why) < 0)))
		limit_hints_add(hints, "%s", why.text);
	if (logs_refused && volume_usage(job->files.logs).limits_reached & LIMIT_FILE_BYTES)
		limit_hints_add(hints,
		                "only the first %s of its output is in its logs: "
		                "raise limits.log_bytes in the store's config.yaml",
		                size_format(job->jobs->config.log_bytes).text);
	return hints;
}
