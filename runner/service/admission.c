/* From a request to a job that has its thread. */
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/tree/history.h"
#include "fs/tree/links.h"
#include "runner/job/internal.h"

enum {
	USUAL_TENANT_RUNNING_MAX = 64
};

static struct job *job_new(struct jobs *jobs)
{
	struct job *job = malloc(sizeof(*job));
	if (!job)
		return NULL;
	*job = (struct job){
		.jobs = jobs,
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.cancel_fd = eventfd(0, EFD_CLOEXEC),
		.root = TEMPLATE_ROOT_NONE,
		.refs = 1,
		.deadlines = { 0, NEVER, NEVER, NEVER },
	};
	list_init(&job->link);
	list_init(&job->active_link);
	list_init(&job->commands);
	list_init(&job->followers);
	return job;
}

void job_release_inputs(struct job *job)
{
	for (size_t i = 0; i < job->plan.space_count; i++)
		spaces_release(&job->spaces[i]);
	plan_release_inputs(&job->plan);
}

void job_free(struct job *job)
{
	close_fd(&job->wake_fd);
	close_fd(&job->cancel_fd);
	egress_free(job->egress);
	event_log_free(job->event_log);
	volume_drop(&job->artifacts);
	volume_drop(&job->logs);
	plan_free(&job->plan);
	policy_free(job->current_policy);
	json_decref(job->attestation);
	json_decref(job->warnings);
	json_decref(job->limit_hints);
	free(job->command);
	free(job->labels);
	free(job->usage);
	free(job->policy);
	free(job->error);
	free(job);
}

/* Undoes all that a failed admission did. */
static void abandon(struct job *job)
{
	job_log_close(&job->log_writers[0]);
	job_log_close(&job->log_writers[1]);
	catalog_remove(job->jobs->catalog, job->entry.volume);
	job_release_inputs(job);
	if (job->artifacts)
		volume_discard(job->artifacts);
	if (job->logs)
		volume_discard(job->logs);
	job_free(job);
}

static char *dump(json_t *resource_usage)
{
	AUTO_JSON json_t *value = resource_usage;
	return json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(15));
}

static int fill_row(struct job *job, const struct job_request *request, struct error *err)
{
	text_random(job->nonce, sizeof(job->nonce));
	text_random(job->entry.token, sizeof(job->entry.token));
	job->deadlines.lifetime = request->lifetime;
	job->command = dump(record_argv(request->command ? request->command->argv : NULL));
	job->labels = request->labels ? json_dumps(request->labels, JSON_COMPACT) : strdup("{}");
	job->policy = dump(policy_describe(job->plan.policy));
	job->row = (struct job_row){
		.name = job->entry.name,
		.nonce = job->nonce,
		.token = job->entry.token,
		.tenant = job->plan.tenant,
		.status = "submitted",
		.exit_code = -1,
		.policy_hash = job->plan.policy->hash,
		.command = job->command,
		.labels = job->labels,
		.usage = "{}",
		.policy = job->policy,
		.is_trial = request->is_trial,
	};
	return !job->command || !job->labels || !job->policy ? error_oom(err) : 0;
}

static int check_sources_remain(struct jobs *jobs, const struct job_plan *plan, struct error *err)
{
	bool remain = catalog_get(jobs->catalog, plan->origin_job, &(struct catalog_entry){ 0 });
	for (size_t i = 0; i < plan->input_count; i++)
		remain &= catalog_get(jobs->catalog, plan->inputs[i].revision.job.volume,
		                      &(struct catalog_entry){ 0 });
	return remain ? 0 : error_msg(err, ENOENT, "it was removed, or an input was");
}

/* Fetching may take minutes, for which no removal is held up. */
static int fork_origin(struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	const struct job_plan *plan = &job->plan;
	mutex_unlock(&jobs->remove_lock);
	int rc = volume_check_forkable(jobs->tree, plan->origin, plan_quotas(plan), err)
	                 ?: remote_restore(jobs->store, jobs->remote, plan->origin, err);
	mutex_lock(&jobs->remove_lock);
	if (rc < 0)
		return rc;
	rc = check_sources_remain(jobs, plan, err)
	             ?: volume_fork(jobs->tree, plan->origin, plan_quotas(plan), &job->artifacts,
	                            err);
	remote_end_restore(jobs->remote);
	return rc;
}

/* All that may take a while, or wait for the store. */
static int prepare(struct job *job, const struct job_request *request, struct error *err)
{
	if (job->wake_fd < 0 || job->cancel_fd < 0)
		return error_set(err, errno, "make the job's descriptors");
	struct job_plan *plan = &job->plan;
	int rc = plan_resolve(job->jobs, request, plan, err) ?: fill_row(job, request, err);
	if (rc < 0 || !plan->origin)
		return rc;
	rc = fork_origin(job, err);
	if (rc == -EDQUOT && !plan->is_remote)
		error_prepend(err, "raise --max-bytes or --max-files to start from '%.100s'",
		              request->from);
	else if (rc < 0)
		error_prepend(err, "start from '%.100s'", request->from);
	return plan_field_error(plan, "from", rc, err);
}

/* Such as 20310105-093000-3d090a7: UTC, microseconds, and a byte that sets hosts apart. */
static void invent_name(struct jobs *jobs, struct catalog_entry *entry)
{
	enum {
		MICROSECOND = 1000
	};
	jobs->last_id_time = MAX(entry->created_at, jobs->last_id_time + MICROSECOND);
	struct timespec time = clock_timespec(jobs->last_id_time);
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
	    strcmp(name, job->jobs->importing_id) != 0)
		return 0;
	return error_msg(err, EEXIST, "the job id '%s' is taken: choose another, or leave %s", name,
	                 job->plan.is_remote ? "it out" : "out --id");
}

static int check_share(struct jobs *jobs, const struct job_plan *plan, struct error *err)
{
	uint64_t usual = plan->tenant_id == DEFAULT_TENANT ? UINT64_MAX : USUAL_TENANT_RUNNING_MAX;
	size_t running = 0;
	LIST_EACH (link, &jobs->live) {
		const struct job *other = CONTAINER_OF(link, struct job, link);
		running += other->plan.tenant_id == plan->tenant_id && !other->row.finished_at;
	}
	if (running < (jobs->config.tenant_running_max ?: usual))
		return 0;
	return error_msg(err, EAGAIN,
	                 "%zu jobs of the tenant '%s' are running, which is the limit: wait for "
	                 "one, or raise limits.jobs_per_tenant in the store's config.yaml",
	                 running, plan->tenant);
}

static int check_room(const struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	if (jobs->stopping)
		return error_msg(err, ESHUTDOWN, "the daemon is stopping: try again");
	int rc = plan_field_error(&job->plan, "id", check_name(job, err), err)
	                 ?: check_share(jobs, &job->plan, err);
	if (rc < 0)
		return rc;
	if (jobs->running >= jobs->config.running_max)
		return error_msg(err, EAGAIN,
		                 "%zu jobs are running, which is the limit: wait for one, or raise "
		                 "limits.jobs in the store's config.yaml",
		                 jobs->running);
	return jobs_check_store(jobs, err);
}

/* All are checked first, so that a refusal for one doesn't leave another made. */
static int borrow_spaces(struct job *job, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	struct spaces *spaces = job->jobs->spaces;
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < plan->space_count; i++)
		rc = spaces_check_acquirable(spaces, plan->tenant_id, plan->spaces[i].name,
		                             !plan->spaces[i].read_only, err);
	for (size_t i = 0; rc == 0 && i < plan->space_count; i++)
		rc = spaces_acquire(spaces, plan->tenant_id, plan->spaces[i].name,
		                    !plan->spaces[i].read_only, &job->spaces[i], err);
	return rc;
}

static int make_volumes(struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	int64_t tenant = job->entry.tenant = job->plan.tenant_id;
	struct quotas log_quotas = { INT64_MAX, jobs->config.log_bytes,
		                     ARRAY_SIZE(job->log_writers) };
	int rc = 0;
	if (!job->artifacts) /* A fork has them already. */
		rc = volume_create(jobs->tree, tenant, VOLUME_ARTIFACTS, plan_quotas(&job->plan),
		                   &job->artifacts, err);
	if (rc == 0)
		rc = volume_create(jobs->tree, tenant, VOLUME_LOGS, log_quotas, &job->logs, err);
	if (rc == 0)
		rc = job_log_open(&job->log_writers[0], job->logs, "stdout", err);
	if (rc == 0)
		rc = job_log_open(&job->log_writers[1], job->logs, "stderr", err);
	if (rc < 0)
		return rc;
	if (job->plan.has_home_layout)
		volume_make_home(job->artifacts);
	job->row.volume = job->entry.volume = volume_id(job->artifacts);
	job->row.logs = job->entry.logs = volume_id(job->logs);
	job->event_log = event_log_new(jobs->store, job->entry.volume);
	return job->event_log ? 0 : error_oom(err);
}

/* In one hold of the lock, so that jobs' numbers, times and generated ids are all in one order. */
static int enrol(struct job *job, const char *id, struct job_command *command, struct error *err)
{
	struct jobs *jobs = job->jobs;
	HOLD(&jobs->lock);
	while (jobs->mount_held)
		cond_wait(&jobs->changed, &jobs->lock);
	job->row.created_at = job->entry.created_at = clock_wall();
	if (id)
		(void)snprintf(job->entry.name, sizeof(job->entry.name), "%s", id);
	else
		invent_name(jobs, &job->entry);

	int rc = check_room(job, err);
	if (rc == 0)
		rc = plan_field_error(&job->plan, "spaces", borrow_spaces(job, err), err);
	if (rc == 0)
		rc = make_volumes(job, err);
	if (rc == 0 && catalog_add(jobs->catalog, &job->entry) < 0)
		rc = error_oom(err);
	if (rc == 0)
		rc = job_start_thread(job, job_run, job, err);
	if (rc < 0)
		return rc;

	job->refs++;
	list_push(&jobs->live, &job->link);
	jobs->running++;
	record_put(job->event_log, &job->row);
	if (command && command_register(job, command, &job->outcome.error) < 0) {
		job_end(job, END_REFUSED);
		command->status = (struct command_status){ .done = true,
			                                   .exit_code = EXIT_JOBFS_FAILED,
			                                   .failure = job->outcome.error };
	}
	return 0;
}

static int admit(struct job *job, const struct job_request *request, struct job_command **command,
                 struct error *err)
{
	int rc = prepare(job, request, err);
	if (rc == 0 && request->command)
		rc = command_new(job, request->command, command, err);
	if (rc < 0)
		return rc;
	if (*command) {
		(*command)->first = true;
		(*command)->ends_job = !request->keep;
	}
	job->entry.is_trial = request->is_trial;
	return enrol(job, request->id, *command, err);
}

int job_start(struct jobs *jobs, const struct job_request *request, struct job **out_job,
              struct job_command **out_command, struct error *err)
{
	struct job *job = job_new(jobs);
	if (!job)
		return error_oom(err);
	/* Until it is enrolled, `rm` couldn't tell that it uses them. */
	bool uses_others = request->from || request->input_count > 0;
	struct job_command *command = NULL;
	if (uses_others)
		mutex_lock(&jobs->remove_lock);
	int rc = admit(job, request, &command, err);
	if (uses_others)
		mutex_unlock(&jobs->remove_lock);
	if (rc < 0) {
		if (err)
			job_redact_store_path(job, err);
		command_release(command);
		abandon(job);
		return rc;
	}
	*out_job = job;
	*out_command = command;
	return 0;
}
