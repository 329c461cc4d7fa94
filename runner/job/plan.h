/* plan.h - a job's specification, and what the daemon resolved it to: the template, the effective
 * policy, the root, the secrets and the other jobs that it names.
 *
 * Ownership: start with a zeroed plan, and end it with plan_free() whether or not plan_resolve()
 *            succeeded. It holds references to its inputs' volumes until plan_release_inputs().
 * Locking:   a resolved plan doesn't change, except by plan_release_inputs() and for `secrets`,
 *            which are dropped when the job's sandbox ends.
 */
#pragma once

#include "runner/job/files/revision_root.h"
#include "runner/job/job.h"

/* One of the specification's input_jobs. */
struct planned_input {
	struct revision revision;
	struct volume *volume;
	char *target; /* /inputs/NAME */
};

/* What the job's root is made of. With no image, no origin and no writing, it is the host's or the
 * template's. */
struct planned_root {
	struct image *image;         /* a reference; may be NULL */
	char *image_name;            /* NULL for no image */
	struct revision_root origin; /* of the job that this one starts from */
	bool is_writable;
	const char *artifacts_dir; /* NULL for none */
};

struct job_plan {
	struct job_spec spec; /* with its tenant filled in, and without secret_values */
	struct caller caller;
	bool is_remote; /* as in struct job_request */

	int64_t tenant_id;
	const struct job_template *template; /* may be NULL */
	struct policy *policy;               /* the effective one */
	bool operator_policy;                /* the operator chose that policy's paths */
	char *workdir;                       /* absolute */

	struct planned_root root;
	struct sandbox_account account; /* whom the job runs as */

	json_t *secrets;     /* as in secret.h */
	char **placeholders; /* a NAME=VALUE for each secret, for every command; may be NULL */

	int64_t origin;     /* the volume that the job starts from; 0 for none */
	int64_t origin_job; /* the job that owns that volume */
	struct planned_input *inputs;
	size_t input_count;

	unsigned char grant_hash[32]; /* of all that the job is granted, except for its policy */
	unsigned char seed_hash[32];  /* of where the files that the job starts with come from */
};

/* Moves the request's specification into the plan, also if it then fails. */
MUST_CHECK int plan_resolve(struct jobs *jobs, const struct job_request *request,
                            struct job_plan *plan, struct error *err);
void plan_release_inputs(struct job_plan *plan);
void plan_free(struct job_plan *plan);

/* plan_root.c. The first is a step of plan_resolve(), once the origin is known. */
MUST_CHECK int plan_resolve_root(struct jobs *jobs, struct job_plan *plan, struct error *err);
bool plan_has_overlay(const struct job_plan *plan); /* An image, or a root layer of its own. */
struct layer_stack plan_stack(struct jobs *jobs, const struct job_plan *plan); /* At its start. */
struct quotas plan_root_quotas(const struct job_plan *plan);
bool plan_requests_artifacts_dir(const struct job_plan *plan); /* It isn't the operator's choice. */

/* Checks that a command may run as `user`, and gives it again, or NULL for the job's own user. */
MUST_CHECK int plan_choose_user(const struct job_plan *plan, const char *user,
                                const char **out_user, struct error *err);

/* Gives the image's Entrypoint and Cmd, for wire_vector_free(). */
MUST_CHECK int plan_image_command(const struct job_plan *plan, char ***out_argv, struct error *err);

/* The last step of plan_resolve(), in grant_hash.c: sets grant_hash and seed_hash. */
MUST_CHECK int plan_hash_grants(struct job_plan *plan, struct error *err);

/* Returns rc. A remote request is a JSON document, so its failure gets the field's name in front.
 */
MUST_CHECK int plan_field_error(const struct job_plan *plan, const char *field, int rc,
                                struct error *err);

/* The policy that a job has if it names none. It also fills in what a named policy leaves out. */
const struct policy *plan_base_policy(const struct jobs_config *config,
                                      const struct job_plan *plan);

/* The quotas of the plan's policy. */
struct quotas plan_quotas(const struct job_plan *plan);

/* Returns `wanted`, or `base` if that is NULL, as an absolute path to free; NULL for no memory. */
char *workdir_resolve(const char *base, const char *wanted);
