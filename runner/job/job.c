/* job.c - a job's allocation and references, and the properties that never change. */
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/job/internal.h"

struct job *job_new(struct jobs *jobs)
{
	struct job *job = malloc(sizeof(*job));
	if (!job)
		return NULL;
	*job = (struct job){
		.jobs = jobs,
		.refs = 1,
		.state.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.state.cancel_fd = eventfd(0, EFD_CLOEXEC),
		.deadlines = { 0, NEVER, NEVER, NEVER },
	};
	list_init(&job->registration.live_link);
	list_init(&job->registration.active_link);
	list_init(&job->commands.list);
	list_init(&job->state.followers);
	return job;
}

void job_release_inputs(struct job *job)
{
	for (size_t i = 0; i < job->plan.spec.space_count; i++)
		spaces_release(&job->files.spaces[i]);
	plan_release_inputs(&job->plan);
}

struct volume *job_writable_root(const struct job *job)
{
	return job->plan.root.is_writable ? job->files.root : NULL;
}

static void job_free(struct job *job)
{
	close_fd(&job->state.wake_fd);
	close_fd(&job->state.cancel_fd);
	egress_free(job->network.egress);
	event_log_free(job->event_log);
	volume_drop(&job->files.artifacts);
	volume_drop(&job->files.logs);
	volume_drop(&job->files.root);
	plan_free(&job->plan);
	policy_free(job->network.current_policy);
	json_decref(job->network.attestation);
	json_decref(job->sandbox.warnings);
	json_decref(job->record.failure_hints);
	json_decref(job->record.limit_hints);
	free(job->record.command);
	free(job->record.labels);
	free(job->record.usage);
	free(job->record.policy);
	free(job->record.error);
	free(job);
}

struct job *job_ref(struct job *job)
{
	job->refs++;
	return job;
}

struct job *job_get(struct jobs *jobs, const struct catalog_entry *entry)
{
	return registry_find(&jobs->registry, entry->volume);
}

void job_release(struct job *job)
{
	if (!job || --job->refs > 0)
		return;
	ASSERT_NOT_HELD(&job->lock);
	job_free(job);
}

const struct catalog_entry *job_entry(const struct job *job)
{
	return &job->entry;
}

const struct policy *job_initial_policy(const struct job *job)
{
	return job->plan.policy;
}

const char *job_template_name(const struct job *job)
{
	return job->plan.template ? job->plan.template->name : NULL;
}

bool job_has_root_user(const struct job *job)
{
	return plan_has_overlay(&job->plan) || job->plan.spec.has_fake_root;
}

const struct sandbox_account *job_account(const struct job *job)
{
	return &job->plan.account;
}

const char *job_workdir(const struct job *job)
{
	return job->plan.workdir;
}

const char *job_artifacts_dir(const struct job *job)
{
	return job->plan.root.artifacts_dir;
}

bool job_has_private_ports(const struct job *job)
{
	return job->plan.spec.has_private_ports;
}
