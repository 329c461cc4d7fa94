/* plan.h - a job's request, checked, resolved and copied, so that the job outlives whoever asked.
 *
 * Ownership: start with a zeroed plan, and end it with plan_free() whether or not plan_resolve()
 * has succeeded. Its inputs are lent until plan_release_inputs(). Locking:   it doesn't change once
 * it is made, but for plan_release_inputs(), and its secrets, which go with the job's sandbox.
 */
#pragma once

#include "runner/job/files/changes.h"
#include "runner/job/job.h"

struct planned_input {
	struct revision revision;
	struct volume *volume;
	const char *target;
};

struct job_plan {
	struct caller caller;
	const char *tenant;
	int64_t tenant_id;
	bool is_remote, has_home_layout, has_private_ports;
	const char *const *env;
	const char *workdir; /* absolute */
	bool terminal;
	const struct job_template *template; /* may be NULL */
	struct policy *policy;               /* the effective one */
	bool operator_policy;
	json_t *secrets;              /* as in secret.h; `env` has their placeholders */
	unsigned char grant_hash[32]; /* a hash of all that it is granted, but for its policy */
	unsigned char seed_hash[32];  /* and of where the files that it starts with are from */
	int64_t origin;               /* the volume that it starts from; 0 for none */
	int64_t origin_job;           /* whose that is */
	bool seeded;                  /* it may have files before its first command */
	struct grant *grants;
	size_t grant_count;
	struct planned_input *inputs;
	size_t input_count;
	struct sandbox_space *spaces;
	size_t space_count;

	struct buffer owned; /* pointers to free */
};

MUST_CHECK int plan_resolve(struct jobs *jobs, const struct job_request *request,
                            struct job_plan *plan, struct error *err);
void plan_release_inputs(struct job_plan *plan);
void plan_free(struct job_plan *plan);

/* Returns rc. A remote request is a document, so its failure gets the field's name in front. */
MUST_CHECK int plan_field_error(const struct job_plan *plan, const char *field, int rc,
                                struct error *err);

/* The policy that a job has unless it names one, and that fills in what that one leaves out. */
const struct policy *plan_base_policy(const struct jobs_config *config,
                                      const struct job_plan *plan);

MUST_CHECK int labels_check(const json_t *labels, struct error *err);

/* The quotas of its policy. */
struct quotas plan_quotas(const struct job_plan *plan);

/* `wanted`, which may be NULL, as an absolute path, to free. NULL for no memory. */
char *workdir_resolve(const char *base, const char *wanted);

/* How many words a NULL-terminated vector has, which may itself be NULL. */
size_t vector_count(const char *const *vector);
