#include "runner/job/plan.h"

#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/base/path.h"
#include "fs/base/wire.h"
#include "fs/store/tables/tenant_rows.h"
#include "fs/tree/history.h"
#include "fs/tree/links.h"
#include "runner/egress/protocol.h"
#include "runner/job/context.h"

char *workdir_resolve(const char *base, const char *wanted)
{
	struct buffer path = { 0 };
	if (!wanted || wanted[0] == '/')
		return strdup(wanted ?: base);
	buffer_printf(&path, "%s/%s", base, wanted);
	return buffer_take(&path);
}

int plan_field_error(const struct job_plan *plan, const char *field, int rc, struct error *err)
{
	return rc < 0 && plan->is_remote ? error_wrap(err, rc, "%s", field) : rc;
}

/* The rules that span several fields. Whoever filled the specification checked each field alone. */
static int check_spec(const struct job_plan *plan, struct error *err)
{
	const struct job_spec *spec = &plan->spec;
	if (plan->is_remote && (spec->grant_count > 0 || spec->secrets))
		return error_msg(err, EPERM,
		                 "the host's files and secrets come only through a template");
	size_t mounts = spec->grant_count + vector_count((const char *const *)spec->input_jobs);
	if (mounts > SANDBOX_GRANTS_MAX)
		return error_msg(err, E2BIG,
		                 "a job may have %d inputs, copies and read-only paths, not %zu",
		                 SANDBOX_GRANTS_MAX, mounts);
	if (vector_count((const char *const *)spec->secrets) !=
	    vector_count((const char *const *)spec->secret_values))
		return error_msg(err, EINVAL, "each secret needs one value");
	return 0;
}

/* A remote job gets the jobs' own user as its caller, since a zeroed caller would be root. Nothing
 * is opened with a remote caller's rights, so the choice grants nothing. */
static int set_caller(struct jobs *jobs, const struct caller *caller, struct job_plan *plan,
                      struct error *err)
{
	if (plan->is_remote) {
		struct job_user user = launcher_job_user(jobs->launcher);
		plan->caller = (struct caller){ user.uid, user.gid };
		return 0;
	}
	gid_t *groups = calloc(caller->group_count + 1, sizeof(gid_t));
	if (!groups)
		return error_oom(err);
	if (caller->groups)
		memcpy(groups, caller->groups, caller->group_count * sizeof(gid_t));
	plan->caller = (struct caller){ caller->uid, caller->gid, groups, caller->group_count };
	return 0;
}

static int fill_defaults(struct job_plan *plan, struct error *err)
{
	struct job_spec *spec = &plan->spec;
	if (!spec->tenant)
		spec->tenant = strdup(DEFAULT_TENANT_NAME);
	return spec->tenant ? 0 : error_oom(err);
}

const struct policy *plan_base_policy(const struct jobs_config *config, const struct job_plan *plan)
{
	return plan->template && plan->template->policy ? plan->template->policy
	                                                : config->default_policy;
}

static int resolve_policy(const struct jobs_config *config, struct job_plan *plan,
                          struct error *err)
{
	const struct job_spec *spec = &plan->spec;
	int rc = spec->template ? templates_find_for(config->templates, spec->tenant,
	                                             spec->template, &plan->template, err)
	                        : 0;
	if (rc < 0)
		return rc;
	const struct policy *base = plan_base_policy(config, plan);
	struct policy *named = NULL, *limited = NULL;
	if (spec->policy.name)
		rc = policy_choose(spec->policy.name, spec->policy.text, base, &named, err);
	if (rc < 0)
		return rc;

	const struct policy *policy = named ?: base;
	struct job_limits limits =
		job_limits_resolve(&policy->limits, &spec->limits, &config->ceilings);
	plan->operator_policy = !named || plan->is_remote;
	rc = policy_with_limits(policy, &limits, &limited, err);
	policy_free(named);
	if (rc < 0)
		return rc;
	const struct policy *network = spec->is_offline ? &(struct policy){ 0 } : limited;
	rc = operator_network_apply(config->operator_network, limited, network, &plan->policy, err);
	policy_free(limited);
	return rc;
}

static bool sets_variable(char *const *env, const char *name)
{
	for (size_t size = strlen(name); env && *env; env++)
		if (strncmp(*env, name, size) == 0 && (*env)[size] == '=')
			return true;
	return false;
}

static int add_placeholders(struct job_plan *plan, struct error *err)
{
	const char *name;
	const json_t *secret;
	json_object_foreach (plan->secrets, name, secret) {
		if (sets_variable(plan->spec.env, name))
			return error_msg(err, EINVAL,
			                 "%s is a secret, so the job gets a placeholder for it: "
			                 "leave out %s%s",
			                 name, plan->is_remote ? "" : "--env ", name);
		AUTO_BUFFER struct buffer pair = { 0 };
		if (!buffer_printf(&pair, "%s=" SECRET_PLACEHOLDER "%s", name, name))
			return error_oom(err);
		int rc = vector_append(&plan->placeholders, pair.data, err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* A failure here describes the daemon's environment, so a remote caller isn't shown the cause. */
static int add_template_secrets(struct job_plan *plan, struct error *err)
{
	struct error why;
	const char *name = plan->template->name;
	int rc = secret_add_from_template(plan->secrets, plan->template->secrets,
	                                  plan->is_remote ? &why : err);
	if (rc == 0 || !plan->is_remote)
		return rc;
	log_line("template '%s': %s", name, why.text);
	return error_msg(err, EIO, "the template '%s' can't be used: the daemon's log says why",
	                 name);
}

static int resolve_secrets(struct job_plan *plan, struct error *err)
{
	struct job_spec *spec = &plan->spec;
	plan->secrets = json_object();
	for (size_t i = 0; spec->secrets && spec->secrets[i]; i++) {
		struct job_secret secret = { spec->secrets[i], spec->secret_values[i] };
		int rc = secret_add(plan->secrets, &secret, err);
		if (rc < 0)
			return rc;
	}
	wire_vector_free(TAKE(spec->secret_values));
	int rc = plan->template ? add_template_secrets(plan, err) : 0;
	return rc ?: plan_field_error(plan, "env", add_placeholders(plan, err), err);
}

static bool is_target_taken(const struct job_plan *plan, const char *target)
{
	for (size_t i = 0; i < plan->spec.grant_count; i++)
		if (strcmp(plan->spec.grants[i].target, target) == 0)
			return true;
	for (size_t i = 0; plan->template && i < plan->template->input_count; i++)
		if (strcmp(plan->template->inputs[i].target, target) == 0)
			return true;
	for (size_t i = 0; i < plan->input_count; i++)
		if (strcmp(plan->inputs[i].target, target) == 0)
			return true;
	return false;
}

static int make_input_target(const struct job_plan *plan, const char *name, char **out_target,
                             struct error *err)
{
	if (!path_is_name(name))
		return error_msg(err, EINVAL, "'%.300s' isn't a name of 1 to %d bytes with no '/'",
		                 name, NAME_MAX);
	AUTO_FREE char *target = workdir_resolve(INPUTS_PATH, name);
	if (!target)
		return error_oom(err);
	if (is_target_taken(plan, target))
		return error_msg(err, EEXIST, "two inputs would both be '%s': name one as JOB:NAME",
		                 target);
	*out_target = TAKE(target);
	return 0;
}

/* The tenant among whose jobs a name is looked up. A caller on the host may name any tenant's job,
 * but "latest" never gives a job the files of another tenant. */
static int64_t lookup_tenant(const struct job_plan *plan, const char *revision)
{
	size_t size = strcspn(revision, "@");
	bool is_latest = size == strlen("latest") && strncmp(revision, "latest", size) == 0;
	return plan->is_remote || is_latest ? plan->tenant_id : ANY_TENANT;
}

/* `name` is NULL for the id of the input's job. */
static int acquire_input(struct jobs *jobs, const char *revision, const char *name,
                         struct job_plan *plan, struct error *err)
{
	struct planned_input input = { 0 };
	int rc = jobs_find_fixed_revision(jobs, lookup_tenant(plan, revision), revision,
	                                  &input.revision, err);
	if (rc < 0)
		return rc;
	if (!input.revision.volume)
		return error_msg(err, ENOENT, "it has no files until a command of it has finished");
	AUTO_FREE char *target = NULL;
	rc = make_input_target(plan, name ?: input.revision.job.name, &target, err)
	             ?: volume_acquire(jobs->tree, input.revision.volume, &input.volume, err);
	if (rc < 0)
		return rc;
	input.target = TAKE(target);
	plan->inputs[plan->input_count++] = input;
	return 0;
}

static int resolve_inputs(struct jobs *jobs, struct job_plan *plan, struct error *err)
{
	size_t count = vector_count((const char *const *)plan->spec.input_jobs);
	if (count > 0 && !(plan->inputs = calloc(count, sizeof(*plan->inputs))))
		return error_oom(err);
	for (size_t i = 0; i < count; i++) {
		const char *word = plan->spec.input_jobs[i], *colon = strchrnul(word, ':');
		AUTO_FREE char *revision = strndup(word, (size_t)(colon - word));
		if (!revision)
			return error_oom(err);
		int rc = acquire_input(jobs, revision, *colon ? colon + 1 : NULL, plan, err);
		if (rc < 0)
			return error_wrap(err, rc, "the input job '%.100s'", revision);
	}
	return 0;
}

static int resolve_origin(struct jobs *jobs, struct job_plan *plan, struct error *err)
{
	const char *name = plan->spec.from;
	if (!name)
		return 0;
	struct revision revision;
	int rc = jobs_find_fixed_revision(jobs, lookup_tenant(plan, name), name, &revision, err);
	/* A fork shares its origin's content, which can't be shared between tenants. */
	if (rc == 0 && revision.job.tenant != plan->tenant_id)
		rc = error_msg(err, EXDEV,
		               "it isn't a job of the tenant '%s', and tenants share no content: "
		               "give its --tenant, or use --input-job",
		               plan->spec.tenant);
	if (rc == 0)
		rc = revision_root_get(jobs, &revision, &plan->root.origin, err);
	if (rc < 0)
		return error_wrap(err, rc, "start from '%.100s'", name);
	plan->origin = revision.volume;
	plan->origin_job = revision.job.volume;
	return 0;
}

static int resolve_other_jobs(struct jobs *jobs, struct job_plan *plan, struct error *err)
{
	int rc = tenant_row_add_now(jobs->store, plan->spec.tenant, &plan->tenant_id, err);
	if (rc < 0)
		return rc;
	return plan_field_error(plan, "input_jobs", resolve_inputs(jobs, plan, err), err)
	               ?: plan_field_error(plan, "from", resolve_origin(jobs, plan, err), err);
}

int plan_resolve(struct jobs *jobs, const struct job_request *request, struct job_plan *plan,
                 struct error *err)
{
	plan->spec = *request->spec;
	*request->spec = (struct job_spec){ 0 };
	plan->is_remote = request->is_remote;

	int rc = check_spec(plan, err);
	if (rc < 0)
		return rc;
	rc = set_caller(jobs, &request->caller, plan, err) ?: fill_defaults(plan, err);
	if (rc < 0)
		return rc;
	rc = resolve_policy(&jobs->config, plan, err) ?: resolve_secrets(plan, err);
	if (rc < 0)
		return rc;
	rc = resolve_other_jobs(jobs, plan, err) ?: plan_resolve_root(jobs, plan, err);
	return rc < 0 ? rc : plan_hash_grants(plan, err);
}

struct quotas plan_quotas(const struct job_plan *plan)
{
	const struct policy *policy = plan->policy;
	return (struct quotas){ policy->limits.max_bytes, policy->limits.max_file_bytes,
		                policy->limits.max_files };
}

void plan_release_inputs(struct job_plan *plan)
{
	for (size_t i = 0; i < plan->input_count; i++)
		volume_release(&plan->inputs[i].volume);
}

void plan_free(struct job_plan *plan)
{
	plan_release_inputs(plan);
	for (size_t i = 0; i < plan->input_count; i++)
		free(plan->inputs[i].target);
	free(plan->inputs);
	wire_vector_free(plan->placeholders);
	json_decref(plan->secrets);
	free(plan->workdir);
	image_release(&plan->root.image);
	free(plan->root.image_name);
	revision_root_free(&plan->root.origin);
	policy_free(plan->policy);
	free((gid_t *)plan->caller.groups);
	job_spec_free(&plan->spec);
}
