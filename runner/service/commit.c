/* commit.c - saving a checkpoint's root as an image. */
#include "fs/base/cleanup.h"
#include "runner/job/files/revision_root.h"
#include "runner/service/internal.h"

int jobs_commit(struct jobs *jobs, int64_t tenant, const char *revision_name, const char *name,
                struct image **out_image, struct error *err)
{
	int rc = image_name_check(name, err);
	if (rc < 0)
		return rc;
	HOLD(&service_of(jobs)->remove_lock);
	struct revision revision;
	CLEANUP(revision_root_free) struct revision_root root = { 0 };
	rc = jobs_find_fixed_revision(jobs, tenant, revision_name, &revision, err)
	             ?: revision_root_get(jobs, &revision, &root, err);
	if (rc < 0)
		return rc;
	if (!root.image)
		return error_msg(
			err, EINVAL,
			"the job '%s' has no image in this store to add to: only a job that "
			"ran here on an image can be committed, and --from goes on from any",
			revision.job.name);
	struct image_commit commit = {
		.tenant = revision.job.tenant,
		.name = name,
		.base = root.image,
		.root = root.volume,
		.artifacts = revision.volume,
		/* With no artifacts yet, what the image has there is all that the job had. */
		.artifacts_dir = revision.volume ? root.artifacts_dir : NULL,
		.uid = root.uid,
		.gid = root.gid,
	};
	if (!commit.artifacts_dir)
		return images_commit(jobs->images, &commit, out_image, err);
	/* A layer is never evicted, so it must start with all of its bytes in the store. */
	rc = remote_restore(jobs->store, jobs->remote, commit.artifacts, err);
	if (rc < 0)
		return rc;
	rc = images_commit(jobs->images, &commit, out_image, err);
	remote_end_restore(jobs->remote);
	return rc;
}
