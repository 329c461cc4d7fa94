#include "runner/job/files/revision_root.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/store/tables/job_rows.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "runner/job/context.h"

struct root_reader {
	struct jobs *jobs;
	struct revision_root *root;
	bool was_found;
};

static int read_row(void *context, const struct job_row *row, struct error *err)
{
	struct root_reader *reader = context;
	struct revision_root *root = reader->root;
	reader->was_found = true;
	root->uid = row->uid;
	root->gid = row->gid;
	root->is_elsewhere = row->image_name && !row->image;
	if (row->artifacts_dir && !(root->artifacts_dir = strdup(row->artifacts_dir)))
		return error_oom(err);
	if (row->template_name && !(root->template = strdup(row->template_name)))
		return error_oom(err);
	if (!row->image)
		return 0;
	root->image_name = strdup(row->image_name ?: "");
	return root->image_name ? images_get(reader->jobs->images, row->image, &root->image, err)
	                        : error_oom(err);
}

static int read_root(struct jobs *jobs, const struct revision *revision, struct revision_root *root,
                     struct error *err)
{
	struct root_reader reader = { jobs, root };
	int64_t job = revision->job.volume;
	root->volume = revision->root;
	int rc = job_rows_each(jobs->store, job, job, read_row, &reader, err);
	if (rc == 0 && !reader.was_found)
		return error_msg(err, ENOENT, "the job '%s' was removed", revision->job.name);
	return rc;
}

int revision_root_get(struct jobs *jobs, const struct revision *revision,
                      struct revision_root *root, struct error *err)
{
	int rc = read_root(jobs, revision, root, err);
	if (rc < 0 || revision->checkpoint != NO_CHECKPOINT || !root->artifacts_dir ||
	    (!root->image && !root->volume))
		return rc;
	/* Such a job takes checkpoint 0 once it is seeded. -ENOENT means that it was dropped. */
	struct checkpoint_volumes first = { 0 };
	rc = checkpoint_find(jobs->tree, revision->job.volume, 0, &first, err);
	if (rc < 0 || first.artifacts)
		return rc == -ENOENT ? 0 : rc;
	return error_msg(
		err, EINVAL,
		"the job '%s' never ran, so it may have just a part of '%.200s': use a job "
		"that did",
		revision->job.name, root->artifacts_dir);
}

void revision_root_free(struct revision_root *root)
{
	image_release(&root->image);
	free(root->image_name);
	free(root->artifacts_dir);
	free(root->template);
	*root = (struct revision_root){ 0 };
}

struct layer_stack layer_stack_of(struct jobs *jobs, const struct image *image, int64_t root)
{
	struct layer_stack stack =
		image ? image_info(image)->stack : (struct layer_stack){ .tree = jobs->tree };
	stack.root = root;
	return stack;
}

/* Makes all that a running job has written to its root readable as blobs. */
static int seal_root(struct jobs *jobs, const struct revision *revision, struct error *err)
{
	AUTO_VOLUME struct volume *root =
		revision->root ? volume_get_cached(jobs->tree, revision->root) : NULL;
	if (root && revision->checkpoint == NO_CHECKPOINT && !revision->job.finished_at) {
		int rc = mount_write_back(jobs->mount, root, ALL_FILES, err)
		                 ?: volume_seal(root, err);
		if (rc < 0)
			return rc;
	}
	if (!revision->job.finished_at)
		jobs_commit_if_possible(jobs); /* for the job's row */
	return 0;
}

static int find_root(struct jobs *jobs, const char *name, struct revision *revision,
                     struct revision_root *root, struct error *err)
{
	int rc = jobs_find_revision(jobs, ANY_TENANT, name, revision, err)
	                 ?: seal_root(jobs, revision, err);
	if (rc < 0)
		return rc;
	rc = read_root(jobs, revision, root, err);
	if (rc < 0 || root->image || revision->job.root)
		return rc;
	return error_msg(err, ENOENT,
	                 "the job '%s' has no root of its own here: a job gets one with --image or "
	                 "--writable-root",
	                 revision->job.name);
}

/* Gives the root as the revision's command found it, or 0 if the revision is of no command. */
static int find_base(struct jobs *jobs, const struct revision *revision, int64_t *out_root,
                     struct error *err)
{
	struct checkpoint_volumes base = { 0 };
	int rc = revision->checkpoint > 0
	                 ? checkpoint_find_base(jobs->tree, revision->job.volume,
	                                        (uint32_t)revision->checkpoint, &base, err)
	                 : 0;
	*out_root = checkpoint_root(&revision->job, base);
	return rc < 0 ? error_wrap(err, rc, "job %s", revision->job.name) : 0;
}

int jobs_compare_roots(struct jobs *jobs, const char *from, const char *to,
                       layer_change_visitor *visit, void *context, struct error *err)
{
	CLEANUP(revision_root_free) struct revision_root before = { 0 }, after = { 0 };
	struct revision revision;
	int rc = find_root(jobs, to ?: from, &revision, &after, err);
	if (rc < 0)
		return rc;
	rc = to ? find_root(jobs, from, &revision, &before, err)
	        : find_base(jobs, &revision, &before.volume, err);
	if (rc < 0)
		return rc;
	if (to && before.image != after.image)
		return error_msg(err, EXDEV,
		                 "the two jobs ran on different images: use `jobfs diff --root` on "
		                 "each");
	struct layer_stack stack = layer_stack_of(jobs, after.image, after.volume);
	return layers_diff(&stack, before.volume, visit, context, err);
}
