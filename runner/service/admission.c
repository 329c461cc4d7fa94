/* admission.c - checks a request against the limits, and turns it into a registered job with a
 * thread. */
#include <string.h>
#include <time.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/links.h"
#include "runner/job/internal.h"
#include "runner/service/internal.h"

enum {
	USUAL_TENANT_RUNNING_MAX = 64
};

static void undo_admission(struct job *job)
{
	job_log_close(&job->files.log_writers[0]);
	job_log_close(&job->files.log_writers[1]);
	catalog_remove(job->jobs->catalog, job->entry.volume);
	registry_remove(job);
	job_release_inputs(job);
	if (job->files.artifacts)
		volume_discard(job->files.artifacts);
	if (job->files.logs)
		volume_discard(job->files.logs);
	if (job->files.root)
		volume_discard(job->files.root);
	job_release(job);
}

static char *dump_json(json_t *owned_value)
{
	AUTO_JSON json_t *value = owned_value;
	return json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(15));
}

static int fill_row(struct job *job, const struct job_command *command, struct error *err)
{
	const struct planned_root *root = &job->plan.root;
	/* Links in the origin's files may name its directory. On an overlay, that path is the
	 * root's, and a commit must keep what the job has there. */
	const char *linked_dir = plan_has_overlay(&job->plan) ? NULL : root->origin.artifacts_dir;
	text_random(job->record.nonce, sizeof(job->record.nonce));
	text_random(job->entry.token, sizeof(job->entry.token));
	job->deadlines.lifetime = job->plan.spec.lifetime;
	job->record.command =
		dump_json(record_argv(command ? (const char *const *)command->argv : NULL));
	job->record.labels = job->plan.spec.labels ? json_dumps(job->plan.spec.labels, JSON_COMPACT)
	                                           : strdup("{}");
	job->record.policy = dump_json(policy_describe(job->plan.policy));
	job->record.row = (struct job_row){
		.name = job->entry.name,
		.nonce = job->record.nonce,
		.token = job->entry.token,
		.tenant = job->plan.spec.tenant,
		.status = "submitted",
		.exit_code = -1,
		.policy_hash = job->plan.policy->hash,
		.command = job->record.command,
		.labels = job->record.labels,
		.usage = "{}",
		.policy = job->record.policy,
		.is_trial = job->plan.spec.is_trial,
		.image = root->image ? image_info(root->image)->id : 0,
		.image_name = root->image_name,
		.template_name = job_template_name(job),
		.artifacts_dir = root->artifacts_dir ?: linked_dir,
		.uid = job->plan.account.uid,
		.gid = job->plan.account.gid,
	};
	return job->record.command && job->record.labels && job->record.policy ? 0 : error_oom(err);
}

static int check_sources_remain(struct jobs *jobs, const struct job_plan *plan, struct error *err)
{
	bool remain = catalog_get(jobs->catalog, plan->origin_job, &(struct catalog_entry){ 0 });
	for (size_t i = 0; i < plan->input_count; i++)
		remain &= catalog_get(jobs->catalog, plan->inputs[i].revision.job.volume,
		                      &(struct catalog_entry){ 0 });
	return remain ? 0 : error_msg(err, ENOENT, "it was removed, or an input was");
}

/* Called with `remove_lock` held. Fetching from the bucket may take minutes, so the lock is
 * released for that, and the sources are checked again afterwards. */
static int fork_origin(struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	const struct job_plan *plan = &job->plan;
	ASSERT_HELD(&service_of(jobs)->remove_lock);
	mutex_unlock(&service_of(jobs)->remove_lock);
	int rc = volume_check_forkable(jobs->tree, plan->origin, plan_quotas(plan), err)
	                 ?: remote_restore(jobs->store, jobs->remote, plan->origin, err);
	mutex_lock(&service_of(jobs)->remove_lock);
	if (rc < 0)
		return rc;
	rc = check_sources_remain(jobs, plan, err)
	             ?: volume_fork(jobs->tree, plan->origin, plan_quotas(plan),
	                            &job->files.artifacts, err);
	remote_end_restore(jobs->remote);
	if (rc < 0)
		return rc;
	bool is_real_root = plan_has_overlay(plan) && plan->account.uid == 0 &&
	                    launcher_job_user(jobs->launcher).id_range;
	return volume_reset_owners(job->files.artifacts, is_real_root, err);
}

/* A root that the job may not change is frozen at once, and so is held to no quota. */
static int fork_root(struct job *job, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	struct quotas quotas = plan->root.is_writable
	                               ? plan_root_quotas(plan)
	                               : (struct quotas){ INT64_MAX, INT64_MAX, INT64_MAX };
	int rc = volume_fork(job->jobs->tree, plan->root.origin.volume, quotas, &job->files.root,
	                     err);
	if (rc == -EDQUOT)
		return error_msg(err, EFBIG, "its root doesn't fit the quota root_bytes (%s)%s",
		                 size_format(quotas.bytes).text,
		                 plan->is_remote ? "" : ": raise it with --root-bytes");
	if (rc < 0 || plan->root.is_writable)
		return rc;
	AUTO_BUFFER struct buffer changed = { 0 };
	return volume_freeze(job->files.root, &changed, err);
}

/* The part of admission that may be slow, or wait for the store. */
static int fork_volumes(struct job *job, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	job->files.is_seeded = plan->origin != 0;
	if (!plan->origin)
		return 0;
	int rc = fork_origin(job, err);
	if (rc == 0 && plan->root.origin.volume)
		rc = fork_root(job, err);
	if (rc == -EDQUOT && !plan->is_remote)
		error_prepend(err, "raise --max-bytes or --max-files to start from '%.100s'",
		              plan->spec.from);
	else if (rc < 0)
		error_prepend(err, "start from '%.100s'", plan->spec.from);
	return plan_field_error(plan, "from", rc, err);
}

/* Such as 20310105-093000-3d090a7: UTC, microseconds, and a byte that sets hosts apart. */
static void generate_id(struct job_service *service, struct catalog_entry *entry)
{
	enum {
		MICROSECOND = 1000
	};
	service->last_id_time = MAX(entry->created_at, service->last_id_time + MICROSECOND);
	struct timespec time = clock_timespec(service->last_id_time);
	struct tm parts;
	size_t used = strftime(entry->name, sizeof(entry->name), "%Y%m%d-%H%M%S",
	                       gmtime_r(&time.tv_sec, &parts));
	(void)snprintf(entry->name + used, sizeof(entry->name) - used, "-%05lx%02x",
	               time.tv_nsec / MICROSECOND, arc4random_uniform(256));
}

static int check_name(const struct job *job, struct error *err)
{
	const char *name = job->entry.name;
	if (!jobs_find_named(job->jobs, name, &(struct catalog_entry){ 0 }) &&
	    strcmp(name, service_of(job->jobs)->importing_id) != 0)
		return 0;
	return error_msg(err, EEXIST, "the job id '%s' is taken: choose another, or leave %s", name,
	                 job->plan.is_remote ? "it out" : "out --id");
}

static int check_tenant_limit(struct jobs *jobs, const struct job_plan *plan, struct error *err)
{
	uint64_t usual = plan->tenant_id == DEFAULT_TENANT ? UINT64_MAX : USUAL_TENANT_RUNNING_MAX;
	size_t running = registry_count_running(&jobs->registry, plan->tenant_id);
	if (running < (jobs->config.tenant_running_max ?: usual))
		return 0;
	return error_msg(err, EAGAIN,
	                 "%zu jobs of the tenant '%s' are running, which is the limit: wait for "
	                 "one, or raise limits.jobs_per_tenant in the store's config.yaml",
	                 running, plan->spec.tenant);
}

static int check_admissible(const struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	ASSERT_HELD(&service_of(jobs)->admission_lock);
	if (service_of(jobs)->stopping)
		return error_msg(err, ESHUTDOWN, "the daemon is stopping: try again");
	int rc = plan_field_error(&job->plan, "id", check_name(job, err), err)
	                 ?: check_tenant_limit(jobs, &job->plan, err);
	if (rc < 0)
		return rc;
	size_t running = registry_count_running(&jobs->registry, ANY_TENANT);
	if (running >= jobs->config.running_max)
		return error_msg(err, EAGAIN,
		                 "%zu jobs are running, which is the limit: wait for one, or raise "
		                 "limits.jobs in the store's config.yaml",
		                 running);
	return jobs_check_store(jobs, err);
}

/* All spaces are checked first, so that refusing one doesn't leave another newly created. */
static int acquire_spaces(struct job *job, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	struct spaces *spaces = job->jobs->spaces;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < plan->spec.space_count; i++)
		rc = spaces_check_acquirable(spaces, plan->tenant_id, plan->spec.spaces[i].name,
		                             !plan->spec.spaces[i].read_only, err);
	for (size_t i = 0; rc == 0 && i < plan->spec.space_count; i++)
		rc = spaces_acquire(spaces, plan->tenant_id, plan->spec.spaces[i].name,
		                    !plan->spec.spaces[i].read_only, &job->files.spaces[i], err);
	return rc;
}

static int make_logs(struct job *job, struct error *err)
{
	struct job_files *files = &job->files;
	struct quotas quotas = { INT64_MAX, job->jobs->config.log_bytes,
		                 ARRAY_SIZE(files->log_writers) };
	int rc = volume_create(job->jobs->tree, job->entry.tenant, VOLUME_LOGS, quotas,
	                       &files->logs, err);
	if (rc < 0)
		return rc;
	rc = job_log_open(&files->log_writers[0], files->logs, "stdout", err);
	if (rc < 0)
		return rc;
	return job_log_open(&files->log_writers[1], files->logs, "stderr", err);
}

static int make_volumes(struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	int64_t tenant = job->entry.tenant = job->plan.tenant_id;
	int rc = 0;
	if (!job->files.artifacts) /* A fork has them already. */
		rc = volume_create(jobs->tree, tenant, VOLUME_ARTIFACTS, plan_quotas(&job->plan),
		                   &job->files.artifacts, err);
	if (rc == 0 && job->plan.root.is_writable && !job->files.root)
		rc = volume_create(jobs->tree, tenant, VOLUME_ROOT, plan_root_quotas(&job->plan),
		                   &job->files.root, err);
	if (rc < 0)
		return rc;
	rc = make_logs(job, err);
	if (rc < 0)
		return rc;
	volume_set_artifacts_dir(job->files.artifacts, job->record.row.artifacts_dir);
	if (job->files.root)
		job->record.row.root = job->entry.root = volume_id(job->files.root);
	job->record.row.volume = job->entry.volume = volume_id(job->files.artifacts);
	job->record.row.logs = job->entry.logs = volume_id(job->files.logs);
	job->event_log = event_log_new(jobs->store, job->entry.volume);
	return job->event_log ? 0 : error_oom(err);
}

/* Makes the job visible and starts its thread. That thread, and any other that finds the job, waits
 * for the job's lock, and so sees the job only once it has its first command. */
static int publish_and_start(struct job *job, struct job_command *command, struct error *err)
{
	HOLD(&job->lock);
	registry_add(job);
	int rc = catalog_add(job->jobs->catalog, &job->entry) < 0
	                 ? error_oom(err)
	                 : job_start_thread(job, job_run, job, err);
	if (rc < 0) {
		job_end(job, END_REFUSED);
		registry_mark_finished(job);
		job_enter_phase(job, PHASE_FINISHED);
		return rc;
	}
	record_put(job->event_log, &job->record.row);
	if (command && command_register(job, command, &job->state.outcome.error) < 0) {
		job_end(job, END_REFUSED);
		command->status = (struct command_status){ .done = true,
			                                   .exit_code = EXIT_JOBFS_FAILED,
			                                   .failure = job->state.outcome.error };
	}
	return 0;
}

/* Holds the admission lock throughout, so that jobs' volume numbers, creation times and generated
 * ids are all in the same order. */
static int register_job(struct job *job, const char *id, struct job_command *command,
                        struct error *err)
{
	struct job_service *service = service_of(job->jobs);
	HOLD(&service->admission_lock);
	job->record.row.created_at = job->entry.created_at = clock_wall();
	if (id)
		(void)snprintf(job->entry.name, sizeof(job->entry.name), "%s", id);
	else
		generate_id(service, &job->entry);

	int rc = check_admissible(job, err);
	if (rc < 0)
		return rc;
	rc = plan_field_error(&job->plan, "spaces", acquire_spaces(job, err), err);
	if (rc < 0)
		return rc;
	return make_volumes(job, err) ?: publish_and_start(job, command, err);
}

static int admit(struct job *job, const struct job_request *request, struct job_command **command,
                 struct error *err)
{
	if (job->state.wake_fd < 0 || job->state.cancel_fd < 0)
		return error_set(err, errno, "make the job's descriptors");
	int rc = plan_resolve(job->jobs, request, &job->plan, err);
	if (rc == 0 && request->command)
		rc = command_new(job, request->command, command, err);
	if (rc < 0)
		return rc;
	rc = fill_row(job, *command, err) ?: fork_volumes(job, err);
	if (rc < 0)
		return rc;
	if (*command) {
		(*command)->first = true;
		(*command)->ends_job = !request->keep;
	}
	job->entry.is_trial = job->plan.spec.is_trial;
	return register_job(job, job->plan.spec.id, *command, err);
}

int job_start(struct jobs *jobs, const struct job_request *request, struct job **out_job,
              struct job_command **out_command, struct error *err)
{
	struct job *job = job_new(jobs);
	if (!job)
		return error_oom(err);
	/* Until the job is registered, a removal couldn't tell that the job uses other jobs. */
	bool uses_others = request->spec->from || request->spec->input_jobs;
	struct job_command *command = NULL;
	if (uses_others)
		mutex_lock(&service_of(jobs)->remove_lock);
	int rc = admit(job, request, &command, err);
	if (uses_others)
		mutex_unlock(&service_of(jobs)->remove_lock);
	if (rc < 0) {
		if (err)
			job_redact_store_path(job, err);
		command_release(command);
		undo_admission(job);
		return rc;
	}
	*out_job = job;
	*out_command = command;
	return 0;
}
