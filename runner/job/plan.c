#include "runner/job/plan.h"

#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/base/path.h"
#include "fs/store/tables/tenant_rows.h"
#include "fs/tree/history.h"
#include "fs/tree/links.h"
#include "runner/egress/protocol.h"
#include "runner/job/internal.h"

size_t vector_count(const char *const *vector)
{
	size_t count = 0;
	while (vector && vector[count])
		count++;
	return count;
}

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

int labels_check(const json_t *labels, struct error *err)
{
	if (labels && !json_is_object(labels))
		return error_msg(err, EINVAL, "the labels aren't an object");
	if (json_object_size(labels) > LABELS_MAX)
		return error_msg(err, E2BIG, "a job may have at most %d labels", LABELS_MAX);
	const char *key;
	json_t *value;
	json_object_foreach ((json_t *)labels, key, value)
		if (!*key || strlen(key) > LABEL_KEY_MAX || !json_is_string(value) ||
		    json_string_length(value) > LABEL_VALUE_MAX)
			return error_msg(err, EINVAL,
			                 "the label '%.40s' needs a name of 1 to %d bytes "
			                 "and a value of at most %d",
			                 key, LABEL_KEY_MAX, LABEL_VALUE_MAX);
	return 0;
}

static int check_spaces(const struct job_request *request, struct error *err)
{
	if (request->space_count > SANDBOX_SPACES_MAX)
		return error_msg(err, E2BIG, "a job may have at most %d spaces",
		                 SANDBOX_SPACES_MAX);
	for (size_t i = 0; i < request->space_count; i++) {
		const char *name = request->spaces[i].name;
		int rc = id_check("name for a space", name, err);
		for (size_t earlier = 0; rc == 0 && earlier < i; earlier++)
			if (strcmp(request->spaces[earlier].name, name) == 0)
				rc = error_msg(err, EINVAL, "the space '%s' is given twice", name);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int check_id(const char *id, struct error *err)
{
	if (id && strcmp(id, "latest") == 0)
		return error_msg(err, EINVAL,
		                 "'latest' can't be a job's id: it stands for the newest job");
	return id ? id_check("job id", id, err) : 0;
}

static int check_inputs(const struct job_request *request, struct error *err)
{
	if (request->is_remote && request->grant_count + request->secret_count > 0)
		return error_msg(err, EPERM,
		                 "the host's files and secrets come only through a template");
	if (request->grant_count + request->input_count > SANDBOX_GRANTS_MAX)
		return error_msg(err, E2BIG,
		                 "a job may have %d inputs, copies and read-only paths, not %zu",
		                 SANDBOX_GRANTS_MAX, request->grant_count + request->input_count);
	return 0;
}

static int check_env(const char *const *env, struct error *err)
{
	if (vector_count(env) > SANDBOX_VARIABLES_MAX)
		return error_msg(err, E2BIG, "a job may have %d environment variables, not %zu",
		                 SANDBOX_VARIABLES_MAX, vector_count(env));
	return 0;
}

static int check_request(const struct job_request *request, const struct job_plan *plan,
                         struct error *err)
{
	int rc = plan_field_error(plan, "id", check_id(request->id, err), err);
	if (rc == 0)
		rc = plan_field_error(plan, "input_jobs", check_inputs(request, err), err);
	if (rc == 0)
		rc = plan_field_error(plan, "env", check_env(request->env, err), err);
	if (rc == 0)
		rc = plan_field_error(plan, "labels", labels_check(request->labels, err), err);
	if (rc == 0)
		rc = plan_field_error(plan, "spaces", check_spaces(request, err), err);
	return rc == 0 && request->tenant ? id_check("tenant name", request->tenant, err) : rc;
}

/* Takes memory from malloc(), or its NULL. A failure shows in plan->owned.failed. */
static void *own(struct job_plan *plan, void *memory)
{
	plan->owned.failed |= !memory;
	if (buffer_append(&plan->owned, &memory, sizeof(memory)))
		return memory;
	free(memory);
	return NULL;
}

/* With a zeroed item after the others. */
static void *own_array(struct job_plan *plan, const void *items, size_t count, size_t size)
{
	void *copy = own(plan, calloc(count + 1, size));
	return copy && items ? memcpy(copy, items, count * size) : copy;
}

static int copy_request(const struct job_request *request, struct job_plan *plan, struct error *err)
{
	const char **env = own_array(plan, NULL, vector_count(request->env), sizeof(char *));
	plan->env = env;
	plan->tenant = own(plan, strdup(request->tenant ?: DEFAULT_TENANT_NAME));
	plan->caller = request->caller;
	plan->caller.groups =
		own_array(plan, request->caller.groups, request->caller.group_count, sizeof(gid_t));
	plan->workdir =
		own(plan, workdir_resolve(request->has_home_layout ? HOME_USER_DIR : ARTIFACTS_PATH,
	                                  request->workdir));
	plan->terminal = request->terminal;
	plan->has_home_layout = request->has_home_layout;
	plan->has_private_ports = request->has_private_ports;
	plan->grants = own_array(plan, request->grants, request->grant_count, sizeof(struct grant));
	plan->spaces =
		own_array(plan, request->spaces, request->space_count, sizeof(*plan->spaces));
	plan->inputs = own_array(plan, NULL, request->input_count, sizeof(*plan->inputs));
	if (plan->owned.failed)
		return error_oom(err);

	for (size_t i = 0; request->env && request->env[i]; i++)
		env[i] = own(plan, strdup(request->env[i]));
	while (plan->grant_count < request->grant_count) {
		struct grant *grant = &plan->grants[plan->grant_count++];
		grant->source = own(plan, strdup(grant->source));
		grant->target = own(plan, strdup(grant->target));
		plan->seeded |= grant->kind == GRANT_COPY;
	}
	while (plan->space_count < request->space_count) {
		struct sandbox_space *space = &plan->spaces[plan->space_count++];
		space->name = own(plan, strdup(space->name));
	}
	return plan->owned.failed ? error_oom(err) : 0;
}

const struct policy *plan_base_policy(const struct jobs_config *config, const struct job_plan *plan)
{
	return plan->template && plan->template->policy ? plan->template->policy
	                                                : config->default_policy;
}

/* For each of these, 0 is no limit. */
static uint64_t lesser_limit(uint64_t one, uint64_t other)
{
	return one && other ? MIN(one, other) : one ?: other;
}

static struct policy_overrides cap_limits(const struct jobs_config *config,
                                          const struct policy *policy,
                                          struct policy_overrides asked)
{
	const struct quotas *quotas = &config->ceilings;
	const struct policy_ceilings *most = &config->sandbox_ceilings;
	int64_t timeout = asked.timeout >= 0 ? asked.timeout : policy->timeout;
	return (struct policy_overrides){
		.max_bytes = MIN(asked.max_bytes ?: policy->max_bytes, quotas->bytes),
		.max_file_bytes =
			MIN(asked.max_file_bytes ?: policy->max_file_bytes, quotas->file_bytes),
		.max_files = MIN(asked.max_files ?: policy->max_files, quotas->files),
		.memory_bytes = lesser_limit(asked.memory_bytes ?: policy->memory_bytes,
		                             most->memory_bytes),
		.millicpus = lesser_limit(asked.millicpus ?: policy->millicpus, most->millicpus),
		.pids = most->pids ? MIN(asked.pids ?: sandbox_pid_limit(policy), most->pids)
		                   : asked.pids,
		.scratch_bytes = lesser_limit(asked.scratch_bytes ?: policy->scratch_bytes,
		                              most->scratch_bytes),
		.timeout = (int64_t)lesser_limit((uint64_t)timeout, (uint64_t)most->timeout),
		.idle_timeout = asked.idle_timeout,
	};
}

static int choose_policy(const struct jobs_config *config, const struct job_request *request,
                         struct job_plan *plan, struct error *err)
{
	const struct policy *base = plan_base_policy(config, plan);
	const char *name = request->policy_name;
	struct policy *named = NULL, *limited = NULL;
	int rc = name ? policy_choose(name, request->policy_text, base, &named, err) : 0;
	if (rc < 0)
		return rc;

	const struct policy *policy = named ?: base;
	struct policy_overrides limits = cap_limits(config, policy, request->limits);
	plan->operator_policy = !named || request->is_remote;
	rc = policy_override(policy, &limits, &limited, err)
	             ?: operator_network_apply(config->operator_network, limited,
	                                       request->is_offline ? &(struct policy){ 0 }
	                                                           : limited,
	                                       &plan->policy, err);
	policy_free(limited);
	policy_free(named);
	return rc;
}

static bool sets_variable(const char *const *env, const char *name)
{
	for (size_t size = strlen(name); *env; env++)
		if (strncmp(*env, name, size) == 0 && (*env)[size] == '=')
			return true;
	return false;
}

static int add_placeholders(struct job_plan *plan, struct error *err)
{
	size_t count = vector_count(plan->env);
	const char **env =
		own_array(plan, NULL, count + json_object_size(plan->secrets), sizeof(char *));
	if (!env)
		return error_oom(err);
	memcpy(env, plan->env, count * sizeof(char *));
	const char *name;
	const json_t *secret;
	json_object_foreach (plan->secrets, name, secret) {
		if (sets_variable(plan->env, name))
			return error_msg(err, EINVAL,
			                 "%s is a secret, so the job gets a placeholder for it: "
			                 "leave out %s%s",
			                 name, plan->is_remote ? "" : "--env ", name);
		struct buffer pair = { 0 };
		buffer_printf(&pair, "%s=" SECRET_PLACEHOLDER "%s", name, name);
		env[count++] = own(plan, buffer_take(&pair));
	}
	plan->env = env;
	return plan->owned.failed ? error_oom(err) : 0;
}

/* Its failures tell of the daemon's environment. */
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

static int gather_secrets(const struct job_request *request, struct job_plan *plan,
                          struct error *err)
{
	plan->secrets = json_object();
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < request->secret_count; i++)
		rc = secret_add(plan->secrets, &request->secrets[i], err);
	if (rc == 0 && plan->template)
		rc = add_template_secrets(plan, err);
	return rc ?: plan_field_error(plan, "env", add_placeholders(plan, err), err);
}

static bool is_taken(const struct job_plan *plan, const char *target)
{
	for (size_t i = 0; i < plan->grant_count; i++)
		if (strcmp(plan->grants[i].target, target) == 0)
			return true;
	for (size_t i = 0; plan->template && i < plan->template->input_count; i++)
		if (strcmp(plan->template->inputs[i].target, target) == 0)
			return true;
	for (size_t i = 0; i < plan->input_count; i++)
		if (strcmp(plan->inputs[i].target, target) == 0)
			return true;
	return false;
}

static int name_input(struct job_plan *plan, const char *name, const char **out_target,
                      struct error *err)
{
	if (!path_is_name(name))
		return error_msg(err, EINVAL, "'%.300s' isn't a name of 1 to %d bytes with no '/'",
		                 name, NAME_MAX);
	char *target = own(plan, workdir_resolve("/inputs", name));
	if (!target)
		return error_oom(err);
	if (is_taken(plan, target))
		return error_msg(err, EEXIST, "two inputs would both be '%s': name one as JOB:NAME",
		                 target);
	*out_target = target;
	return 0;
}

/* The host may name any job, but "latest" never hands a job the files of another tenant. */
static int64_t viewer_of(const struct job_plan *plan, const char *revision)
{
	size_t size = strcspn(revision, "@");
	bool is_latest = size == strlen("latest") && strncmp(revision, "latest", size) == 0;
	return plan->is_remote || is_latest ? plan->tenant_id : ANY_TENANT;
}

static int add_input(struct jobs *jobs, const struct job_input *wanted, struct job_plan *plan,
                     struct error *err)
{
	struct planned_input input = { 0 };
	int rc = jobs_find_fixed_revision(jobs, viewer_of(plan, wanted->revision), wanted->revision,
	                                  &input.revision, err);
	if (rc == 0 && !input.revision.volume)
		rc = error_msg(err, ENOENT, "it has no files until a command of it has finished");
	if (rc == 0)
		rc = name_input(plan, wanted->name ?: input.revision.job.name, &input.target, err);
	if (rc == 0)
		rc = volume_acquire(jobs->tree, input.revision.volume, &input.volume, err);
	if (rc < 0)
		return error_wrap(err, rc, "the input job '%.100s'", wanted->revision);
	plan->inputs[plan->input_count++] = input;
	return 0;
}

static int find_origin(struct jobs *jobs, const char *name, struct job_plan *plan,
                       struct error *err)
{
	struct revision revision;
	int rc = jobs_find_fixed_revision(jobs, viewer_of(plan, name), name, &revision, err);
	/* A fork shares its source's content. */
	if (rc == 0 && revision.job.tenant != plan->tenant_id)
		rc = error_msg(err, EXDEV,
		               "it isn't a job of the tenant '%s', and tenants share no content: "
		               "give its --tenant, or use --input-job",
		               plan->tenant);
	if (rc < 0)
		return error_wrap(err, rc, "start from '%.100s'", name);
	plan->origin = revision.volume;
	plan->origin_job = revision.job.volume;
	plan->seeded |= revision.volume != 0;
	return 0;
}

/* A zeroed caller would be root. Nothing is opened as a remote one, which has no rights to add. */
static struct caller jobs_user(struct jobs *jobs)
{
	struct job_user user = launcher_job_user(jobs->launcher);
	return (struct caller){ user.uid, user.gid };
}

static int find_other_jobs(struct jobs *jobs, const struct job_request *request,
                           struct job_plan *plan, struct error *err)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < request->input_count; i++)
		rc = plan_field_error(plan, "input_jobs",
		                      add_input(jobs, &request->inputs[i], plan, err), err);
	if (rc == 0 && request->from)
		rc = plan_field_error(plan, "from", find_origin(jobs, request->from, plan, err),
		                      err);
	return rc;
}

int plan_resolve(struct jobs *jobs, const struct job_request *request, struct job_plan *plan,
                 struct error *err)
{
	plan->is_remote = request->is_remote;
	int rc = check_request(request, plan, err) ?: copy_request(request, plan, err);
	if (plan->is_remote)
		plan->caller = jobs_user(jobs);
	if (rc == 0 && request->template)
		rc = templates_find(jobs->config.templates, request->template, &plan->template,
		                    err);
	if (rc == 0)
		rc = choose_policy(&jobs->config, request, plan, err)
		             ?: gather_secrets(request, plan, err);
	if (rc == 0)
		rc = tenant_row_add_now(jobs->store, plan->tenant, &plan->tenant_id, err);
	if (rc == 0)
		rc = find_other_jobs(jobs, request, plan, err);
	return rc ?: plan_hash_grants(plan, request, err);
}

struct quotas plan_quotas(const struct job_plan *plan)
{
	const struct policy *policy = plan->policy;
	return (struct quotas){ policy->max_bytes, policy->max_file_bytes, policy->max_files };
}

void plan_release_inputs(struct job_plan *plan)
{
	for (size_t i = 0; i < plan->input_count; i++)
		volume_release(&plan->inputs[i].volume);
}

void plan_free(struct job_plan *plan)
{
	plan_release_inputs(plan);
	policy_free(plan->policy);
	json_decref(plan->secrets);
	BUFFER_EACH (void *, memory, &plan->owned)
		free(*memory);
	buffer_free(&plan->owned);
}
