/* Whether a job was granted just what a request would be. */
#include <openssl/sha.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "runner/job/internal.h"

/* An input is the file or directory that its path named then, and not what has replaced that. */
static void add_grants(struct buffer *words, const struct job_plan *plan, bool copies)
{
	for (size_t i = 0; i < plan->grant_count; i++) {
		const struct grant *grant = &plan->grants[i];
		if ((grant->kind == GRANT_COPY) != copies)
			continue;
		buffer_add_string(words, grant->source);
		buffer_add_string(words, grant->target);
		if (!copies)
			buffer_append(words, (uint64_t[]){ grant->device, grant->inode },
			              sizeof(uint64_t[2]));
	}
	buffer_add_string(words, "");
}

static void add_places(struct buffer *words, const struct job_plan *plan)
{
	add_grants(words, plan, false);
	for (size_t i = 0; i < plan->input_count; i++) {
		const struct planned_input *input = &plan->inputs[i];
		buffer_add_string(words, input->target);
		buffer_append(words, &input->revision.volume, sizeof(input->revision.volume));
	}
	buffer_add_string(words, "");
	for (size_t i = 0; i < plan->space_count; i++) {
		buffer_add_string(words, plan->spaces[i].name);
		buffer_add_string(words, plan->spaces[i].read_only ? "ro" : "rw");
	}
}

static int sum_up_start(struct job_plan *plan, struct error *err)
{
	AUTO_BUFFER struct buffer words = { 0 };
	buffer_append(&words, &plan->origin, sizeof(plan->origin));
	add_grants(&words, plan, true);
	if (words.failed)
		return error_oom(err);
	SHA256((const unsigned char *)words.data, words.size, plan->seed_hash);
	return 0;
}

int plan_hash_grants(struct job_plan *plan, const struct job_request *request, struct error *err)
{
	AUTO_BUFFER struct buffer words = { 0 };
	AUTO_FREE char *secrets = json_dumps(plan->secrets, JSON_COMPACT | JSON_SORT_KEYS);
	buffer_add_string(&words, plan->tenant);
	buffer_add_string(&words, plan->template ? plan->template->name : "");
	buffer_add_string(&words, secrets ?: "");
	buffer_add_string(&words, request->workdir ?: "");
	buffer_add_string(&words, plan->terminal ? "terminal" : "pipes");
	buffer_add_string(&words, plan->has_private_ports ? "private" : "public");
	for (const char *const *variable = request->env; variable && *variable; variable++)
		buffer_add_string(&words, *variable);
	buffer_add_string(&words, "");
	add_places(&words, plan);
	if (!secrets || words.failed)
		return error_oom(err);
	SHA256((const unsigned char *)words.data, words.size, plan->grant_hash);
	return sum_up_start(plan, err);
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
