/* grant_hash.c - whether a job was granted exactly what another specification would be. MCP asks
 * before it reuses a sandbox that it didn't create.
 *
 * Fields are compared as they are encoded, so a new field is compared without a change here. The
 * exceptions are marked FIELD_NOT_A_GRANT, or FIELD_RESOLVED: those count by the policy's hash, or
 * by what this file adds for them.
 */
#include <openssl/sha.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/wire.h"
#include "runner/job/internal.h"

/* Adds either the copies or the other grants. A read-only grant counts as the inode that its path
 * named at the time, so a file that has replaced it since doesn't match. */
static void add_grants(struct buffer *out, const struct job_spec *spec, bool copies)
{
	for (size_t i = 0; i < spec->grant_count; i++) {
		const struct grant *grant = &spec->grants[i];
		if ((grant->kind == GRANT_COPY) != copies)
			continue;
		buffer_add_string(out, grant->source);
		buffer_add_string(out, grant->target);
		if (!copies)
			buffer_append(out, (uint64_t[]){ grant->device, grant->inode },
			              sizeof(uint64_t[2]));
	}
	buffer_add_string(out, "");
}

static void add_input_jobs(struct buffer *out, const struct job_plan *plan)
{
	for (size_t i = 0; i < plan->input_count; i++) {
		const struct planned_input *input = &plan->inputs[i];
		buffer_add_string(out, input->target);
		buffer_append(out, &input->revision.volume, sizeof(input->revision.volume));
	}
}

int plan_hash_grants(struct job_plan *plan, struct error *err)
{
	AUTO_BUFFER struct buffer grants = { 0 }, seed = { 0 };
	AUTO_JSON json_t *fields = job_spec_encode(&plan->spec, FIELD_NOT_A_GRANT | FIELD_RESOLVED);
	if (!buffer_append_json(&grants, fields, JSON_COMPACT) ||
	    !buffer_append_json(&grants, plan->secrets, JSON_COMPACT | JSON_SORT_KEYS))
		return error_oom(err);
	add_grants(&grants, &plan->spec, false);
	add_input_jobs(&grants, plan);

	buffer_append(&seed, &plan->origin, sizeof(plan->origin));
	buffer_append(&seed, &plan->root.origin.volume, sizeof(plan->root.origin.volume));
	if (plan->root.image && plan->spec.artifacts_dir)
		buffer_add_string(&seed, plan->spec.artifacts_dir);
	add_grants(&seed, &plan->spec, true);

	if (grants.failed || seed.failed)
		return error_oom(err);
	SHA256((const unsigned char *)grants.data, grants.size, plan->grant_hash);
	SHA256((const unsigned char *)seed.data, seed.size, plan->seed_hash);
	return 0;
}

int job_matches(struct job *job, const struct job_request *request, bool same_start,
                struct error *err)
{
	CLEANUP(plan_free) struct job_plan plan = { 0 };
	int rc = plan_resolve(job->jobs, request, &plan, err);
	if (rc < 0)
		return rc;
	HOLD(&job->lock);
	return memcmp(plan.grant_hash, job->plan.grant_hash, sizeof(plan.grant_hash)) == 0 &&
	       (!same_start ||
	        memcmp(plan.seed_hash, job->plan.seed_hash, sizeof(plan.seed_hash)) == 0) &&
	       strcmp(plan.policy->hash, job->record.row.policy_hash) == 0;
}
