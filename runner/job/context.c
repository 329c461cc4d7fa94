/* context.c - the paths and the state of the mount that all jobs share. */
#include "runner/job/context.h"

#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/mount/mountpoint.h"
#include "runner/job/files/changes.h"

char *jobs_mount_path(struct jobs *jobs)
{
	HOLD(&jobs->mount_lock);
	return strdup(mount_path(jobs->mount));
}

char *jobs_revision_path(struct jobs *jobs, const char *name, int64_t checkpoint)
{
	struct buffer path = { 0 };
	buffer_printf(&path, "%s/jobs/%s/", mount_path(jobs->mount), name);
	if (checkpoint == NO_CHECKPOINT)
		buffer_printf(&path, "artifacts");
	else
		buffer_printf(&path, "checkpoints/%" PRId64, checkpoint);
	return buffer_take(&path);
}

char *jobs_artifacts_path(struct jobs *jobs, const char *name)
{
	struct buffer path = { 0 };
	HOLD(&jobs->mount_lock);
	if (jobs->config.jobs_path)
		buffer_printf(&path, "%s/%s/artifacts", jobs->config.jobs_path, name);
	else
		buffer_printf(&path, "%s/jobs/%s/artifacts", mount_path(jobs->mount), name);
	return buffer_take(&path);
}

/* The mount may move between the two reads of its path, and the old place is then unmounted. */
int jobs_check_mounted(struct jobs *jobs, struct error *err)
{
	AUTO_FREE char *path = jobs_mount_path(jobs);
	if (!path)
		return error_oom(err);
	if (mountpoint_is_mounted(jobs->config.store_path, path))
		return 0;
	HOLD(&jobs->mount_lock);
	if (strcmp(path, mount_path(jobs->mount)) != 0)
		return 0;
	return error_msg(err, ENOTCONN,
	                 "someone has unmounted '%s': run `jobfs stop`, and try again", path);
}

void jobs_commit_if_possible(struct jobs *jobs)
{
	IGNORE_RESULT(store_sync(jobs->store, NULL));
}

struct images *jobs_images(struct jobs *jobs)
{
	return jobs->images;
}
