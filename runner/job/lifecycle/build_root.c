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
	const char *path = job->plan.root.artifacts_dir;
	struct layer_stack stack = plan_stack(job->jobs, &job->plan);
	stack.root = job->entry.root;
	int rc = layers_seed(&stack, path, job->files.artifacts, err);
	job->files.is_seeded |= rc > 0;
	if (rc == -EDQUOT)
		return error_wrap(err, rc,
		                  "raise --max-bytes or --max-files to make '%.200s' the artifacts",
		                  path);
	return rc < 0 ? error_wrap(err, rc, "make '%.200s' the artifacts", path) : 0;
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

int job_prepare_root(struct job *job, struct sandbox_spec *spec, struct error *err)
{
	const struct job_plan *plan = &job->plan;
	if (plan->template && plan->template->rootfs) {
		int rc = template_root(plan->template, job->jobs->config.store_path,
		                       job->state.cancel_fd, &job->sandbox.root, err);
		spec->rootfs = job->sandbox.root.path;
		return rc;
	}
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
	template_release(&job->sandbox.root);
}
