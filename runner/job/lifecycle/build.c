/* build.c - building a job's sandbox, with its publisher and proxy, and tearing the sandbox
 * down. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/wire.h"
#include "fs/tree/history.h"
#include "fs/tree/volume.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

static int start_publishing(struct job *job, struct error *err)
{
	struct jobs *jobs = job->jobs;
	struct publisher_config config = {
		.store = jobs->store,
		.volume = job->files.artifacts,
		.event_log = job->event_log,
		.sniffer = jobs->sniffer,
		.job_id = job->entry.name,
		.nonce = job->record.nonce,
		.ignore = jobs->config.ignore,
		.allow_extensions = (const char *const *)job->plan.policy->allow_extensions,
	};
	job->files.history = history_new(job->files.artifacts, job_writable_root(job),
	                                 jobs->config.history_bytes);
	return job->files.history ? publisher_start(&config, &job->files.publisher, err)
	                          : error_oom(err);
}

static void free_grants(struct buffer *grants)
{
	BUFFER_EACH (struct grant, grant, grants)
		if (grant->kind == GRANT_JOB)
			free((char *)grant->source);
	buffer_free(grants);
}

static bool list_grants(struct job *job, struct buffer *grants)
{
	const struct job_plan *plan = &job->plan;
	buffer_append(grants, plan->spec.grants, plan->spec.grant_count * sizeof(struct grant));
	for (size_t i = 0; plan->template && i < plan->template->input_count; i++)
		buffer_append(grants, &plan->template->inputs[i], sizeof(struct grant));
	for (size_t i = 0; i < plan->input_count; i++) {
		const struct revision *revision = &plan->inputs[i].revision;
		AUTO_FREE char *source =
			jobs_revision_path(job->jobs, revision->job.name, revision->checkpoint);
		struct grant grant = { source, plan->inputs[i].target, .kind = GRANT_JOB };
		if (!source || !buffer_append(grants, &grant, sizeof(grant)))
			return false;
		source = NULL;
	}
	return !grants->failed;
}

/* The sandbox's specification, except for its grants and the paths of its artifacts and root. */
static struct sandbox_spec base_sandbox_spec(const struct job *job)
{
	const struct jobs *jobs = job->jobs;
	const struct job_plan *plan = &job->plan;
	return (struct sandbox_spec){
		.job_id = job->entry.name,
		.policy = plan->policy,
		.require_hard_landlock = jobs->config.require_hard_landlock,
		.operator_policy = plan->operator_policy,
		.networked = plan->policy->network != NULL,
		.caller = plan->caller,
		.spaces = plan->spec.spaces,
		.space_count = plan->spec.space_count,
		.workdir = plan->workdir,
		.mount = mount_path(jobs->mount),
		.store = jobs->config.store_path,
		.has_image = plan->root.image != NULL,
		.artifacts_dir = plan->root.artifacts_dir,
		.user = plan->account,
		.has_fake_root = plan->spec.has_fake_root,
		.allow_sudo = jobs->config.allow_sudo,
	};
}

static int create_sandbox(struct job *job, struct sandbox **out_sandbox, struct error *err)
{
	struct jobs *jobs = job->jobs;
	CLEANUP(free_grants) struct buffer grants = { 0 };
	AUTO_FREE char *artifacts = jobs_revision_path(jobs, job->entry.name, NO_CHECKPOINT);
	if (!artifacts || !list_grants(job, &grants))
		return error_oom(err);
	struct sandbox_spec spec = base_sandbox_spec(job);
	spec.grants = BUFFER_ITEMS(&grants, struct grant);
	spec.grant_count = BUFFER_COUNT(&grants, struct grant);
	spec.artifacts = artifacts;
	job->files.is_seeded |= sandbox_spec_has_copies(&spec);
	int rc = job_prepare_root(job, &spec, err);
	if (rc < 0)
		return rc;
	rc = sandbox_create(jobs->launcher, &spec, job->state.cancel_fd, out_sandbox,
	                    &job->network.attestation, err);
	if (job->network.attestation)
		event_log_add(job->event_log, "sandbox.attestation",
		              json_incref(job->network.attestation));
	return rc < 0 ? jobs_check_mounted(jobs, err) ?: rc : 0;
}

static uint32_t command_of(void *sandbox, pid_t pid)
{
	return sandbox_command_of(sandbox, pid);
}

static uint64_t count_oom_kills(void *sandbox)
{
	return sandbox_oom_kills(sandbox);
}

static int read_source(void *sandbox, const char *path, int64_t deadline, int *out_pipe,
                       uint64_t *out_size, struct error *err)
{
	return sandbox_read_file(sandbox, path, deadline, out_pipe, out_size, err);
}

static void attach_sandbox(struct job *job, struct sandbox *sandbox)
{
	job->sandbox.was_built = true;
	volume_set_writer_hooks(job->files.artifacts,
	                        &(struct writer_hooks){ sandbox, command_of, count_oom_kills });
	publisher_set_reader(job->files.publisher, &(struct source_reader){ sandbox, read_source });
	json_t *warnings = wire_from_vector(sandbox_warnings(sandbox));
	job_add_secret_warnings(job, warnings);
	HOLD(&job->sandbox.lock);
	HOLD(&job->lock);
	job->sandbox.handle = sandbox;
	registry_set_pid_namespace(job, sandbox_pid_namespace(sandbox));
	job->sandbox.warnings = warnings;
}

static void enter_running(struct job *job)
{
	HOLD(&job->lock);
	job->record.row.status = "running";
	job->deadlines.idle_since = clock_steady();
	job_start_lifetime(job);
	record_put(job->event_log, &job->record.row);
	job_enter_phase(job, PHASE_RUNNING);
}

int job_build(struct job *job, struct error *err)
{
	int rc = start_publishing(job, err);
	if (rc < 0)
		return rc;
	struct sandbox *sandbox = NULL;
	rc = create_sandbox(job, &sandbox, err);
	if (rc < 0)
		return rc;
	attach_sandbox(job, sandbox);
	rc = job_connect(job, sandbox, err);
	if (rc < 0) {
		job_fail_setup(job, err);
		return rc;
	}
	rc = job->files.is_seeded ? job_checkpoint_seed(job, err) : 0;
	if (rc == 0)
		enter_running(job);
	return rc;
}

static struct sandbox *detach_sandbox(struct job *job)
{
	publisher_set_reader(job->files.publisher, NULL);
	volume_set_writer_hooks(job->files.artifacts, NULL);
	HOLD(&job->sandbox.lock);
	HOLD(&job->lock);
	/* Caches the usage for readers, until the sandbox's final figures are known. */
	job_get_usage(job);
	return TAKE(job->sandbox.handle);
}

void job_teardown(struct job *job)
{
	job->sandbox.exit_report = sandbox_destroy(detach_sandbox(job));
	job_disconnect(job);
	HOLD(&job->lock);
	job->record.resource_usage.usage = job->sandbox.exit_report.usage;
	job->record.resource_usage.oom_kills = job->sandbox.exit_report.oom_kills;
	registry_set_pid_namespace(job, 0); /* The kernel will use the number again. */
}
