/* build_root.c - gets a job's root ready for its sandbox, and releases it afterwards. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/tree/quota.h"
#include "runner/job/internal.h"

/* The files of the job that this one starts from take the place of the image's. */
static bool wants_seed(const struct job *job)
{
	const struct planned_root *root = &job->plan.root;
	const char *inherited = job->plan.origin ? root->origin.artifacts_dir : NULL;
	return root->artifacts_dir && plan_has_overlay(&job->plan) &&
	       volume_usage(job->files.artifacts).files == 0 &&
	       strcmp(root->artifacts_dir, inherited ?: "") != 0;
}

static int seed_artifacts(struct job *job, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	const char *path = plan->root.artifacts_dir;
	struct layer_stack stack = plan_stack(job->jobs, plan);
	stack.root = job->entry.root;
	/* The job's user will own the files, which mustn't get round what the operator chose. */
	bool is_restricted = plan->policy->limits_paths || (plan->template && plan->template->user);
	int rc = is_restricted && plan_requests_artifacts_dir(plan)
	                 ? layers_check_readable(&stack, path, &plan->account, err)
	                 : 0;
	if (rc == 0)
		rc = layers_seed(&stack, path, job->files.artifacts, err);
	job->files.is_seeded = true;
	if (rc >= 0)
		return 0;
	if (rc != -EDQUOT)
		error_prepend(err, "start the artifacts with '%.200s'", path);
	/* Unlike the rest of the setup, this names no path of the host but the store's, so a remote
	 * caller may read it. */
	job_redact_store_path(job, err);
	job_fail(job, END_REFUSED, err);
	return rc;
}

/* A root that isn't writable is frozen, and lies on the image as one more layer. */
static int export_root(struct job *job, const struct image *image, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	struct layer_stack stack = layer_stack_of(job->jobs, image, 0);
	int64_t layers[IMAGE_LAYERS_MAX + 1];
	size_t count = 0;
	if (job->files.root && !plan->root.is_writable)
		layers[count++] = job->entry.root;
	for (size_t i = 0; i < stack.count; i++)
		layers[count++] = stack.layers[i];
	struct root_export_config config = {
		.layers = layers,
		.layer_count = count,
		.root = job_writable_root(job),
		.uid = plan->account.uid,
		.gid = plan->account.gid,
	};
	return mount_export_root(job->jobs->mount, &config, &job->sandbox.root_export, err);
}

static int prepare_template_root(struct job *job, struct sandbox_spec *spec, struct error *err)
{
	struct template_root *root = &job->sandbox.template_root;
	int rc = template_root_get(&job->jobs->template_roots, job->plan.template,
	                           job->state.cancel_fd, root, err);
	spec->rootfs = root->path;
	if (rc < 0 || !root->image)
		return rc;
	rc = export_root(job, root->image, err);
	if (rc < 0)
		return rc;
	spec->rootfs = root_export_layers(job->sandbox.root_export)[0];
	spec->is_rootfs_layer = true;
	return 0;
}

int job_prepare_root(struct job *job, struct sandbox_spec *spec, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	if (plan->template && plan->template->rootfs)
		return prepare_template_root(job, spec, err);
	if (!plan_has_overlay(plan))
		return 0;
	int rc = wants_seed(job) ? seed_artifacts(job, err) : 0;
	if (rc == 0)
		rc = export_root(job, plan->root.image, err);
	if (rc < 0)
		return rc;
	spec->layers = root_export_layers(job->sandbox.root_export);
	spec->writable_root = root_export_writable(job->sandbox.root_export);
	return 0;
}

void job_release_root(struct job *job)
{
	root_export_end(TAKE(job->sandbox.root_export));
	template_root_release(&job->sandbox.template_root);
}
