/* The service's mount: starting it, moving it, and telling it who is asking. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/mount/mountpoint.h"
#include "runner/job/internal.h"

/* Reading this link takes none of the locks that a process may hold while it waits for us. A
 * caller in a pid namespace that isn't below ours has pid 0, and is no job. */
static enum caller_kind identify(void *context, pid_t pid)
{
	struct jobs *jobs = context;
	char path[64];
	struct stat namespace;
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	if (pid == 0)
		return CALLER_HOST;
	if (stat(path, &namespace) < 0)
		return sandbox_is_init(pid) ? CALLER_JOB : CALLER_UNKNOWN;
	HOLD(&jobs->lock);
	LIST_EACH (link, &jobs->active)
		if (CONTAINER_OF(link, struct job, active_link)->pid_namespace == namespace.st_ino)
			return CALLER_JOB;
	return CALLER_HOST;
}

static void on_lost(void *context)
{
	struct jobs *jobs = context;
	log_line("the store was unmounted by someone else");
	jobs->config.on_unmounted();
}

static int start_mount(struct jobs *jobs, const char *path, struct mount **out_mount,
                       struct error *err)
{
	struct job_user user = launcher_job_user(jobs->launcher);
	struct mount_config config = {
		.path = path,
		.store_path = jobs->config.store_path,
		.jobs_path = jobs->config.jobs_path,
		.store = jobs->store,
		.tree = jobs->tree,
		.catalog = jobs->catalog,
		.spaces = jobs->spaces,
		.reader_group = jobs->config.reader_group,
		.job_uid = user.uid,
		.job_gid = user.gid,
		.context = jobs,
		.write_virtual_file = jobs_write_virtual_file,
		.identify = identify,
		.on_lost = on_lost,
	};
	struct mount *mount = NULL;
	int rc = mount_start(&config, &mount, err)
	                 ?: launcher_set_abort_mount(jobs->launcher, path, err);
	if (rc < 0) {
		mount_stop(mount);
		return rc;
	}
	*out_mount = mount;
	return 0;
}

static void stop_mount(struct jobs *jobs, struct mount *mount)
{
	if (!mount)
		return;
	AUTO_FREE char *path = strdup(mount_path(mount));
	mount_stop(mount);
	if (path)
		mountpoint_remove_dir(jobs->config.store_path, path);
}

/* Points mount.jobs_path at this mount, or with NULL at none. */
static int point_alias(struct jobs *jobs, const struct mount *mount, struct error *err)
{
	const char *path = jobs->config.jobs_path;
	if (jobs->has_jobs_alias)
		mountpoint_remove_alias(path);
	int rc = path && mount ? mountpoint_add_alias(jobs->config.store_path, mount_path(mount),
	                                              path, err)
	                       : 0;
	jobs->has_jobs_alias = path && mount && rc == 0;
	return rc;
}

int jobs_mount(struct jobs *jobs, const char *point, struct error *err)
{
	return start_mount(jobs, point, &jobs->mount, err) ?: point_alias(jobs, jobs->mount, err);
}

void jobs_unmount(struct jobs *jobs)
{
	IGNORE_RESULT(point_alias(jobs, NULL, NULL));
	stop_mount(jobs, TAKE(jobs->mount));
}

size_t jobs_hold_mount(struct jobs *jobs)
{
	HOLD(&jobs->lock);
	while (jobs->mount_held)
		cond_wait(&jobs->changed, &jobs->lock);
	jobs->mount_held = true;
	return jobs->running;
}

void jobs_release_mount(struct jobs *jobs)
{
	HOLD(&jobs->lock);
	jobs->mount_held = false;
	pthread_cond_broadcast(&jobs->changed);
}

/* The new mount comes first, so that a failure changes nothing. Each has a cache of its own, but
 * nobody has a reason to use the new one before the old is gone. */
static int replace_mount(struct jobs *jobs, const char *point, struct error *err)
{
	struct mount *old = jobs->mount, *new = NULL;
	if (mount_has_writers(old))
		return error_msg(
			err, EBUSY,
			"the mount can't move while a file in a space is open for writing");
	int rc = start_mount(jobs, point, &new, err);
	if (rc != 0)
		return rc;
	mutex_lock(&jobs->lock);
	jobs->mount = new;
	mutex_unlock(&jobs->lock);
	stop_mount(jobs, old);
	spaces_forget_lookups(jobs->spaces);
	return point_alias(jobs, new, err);
}

int jobs_move_mount(struct jobs *jobs, const char *path, struct error *err)
{
	size_t running = jobs_hold_mount(jobs);
	const char *current = mount_path(jobs->mount);
	AUTO_FREE char *point = NULL;
	int rc = jobs_check_mounted(jobs, err)
	                 ?: mountpoint_prepare(jobs->config.store_path, path, current, &point, err);
	if (rc == 0 && strcmp(point, current) != 0)
		rc = running > 0
		             ? error_msg(err, EBUSY, "the mount can't move while a job is running")
		             : replace_mount(jobs, point, err);
	jobs_release_mount(jobs);
	return rc;
}

char *jobs_mount_path(struct jobs *jobs)
{
	HOLD(&jobs->lock);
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
	HOLD(&jobs->lock);
	if (jobs->config.jobs_path)
		buffer_printf(&path, "%s/%s/artifacts", jobs->config.jobs_path, name);
	else
		buffer_printf(&path, "%s/jobs/%s/artifacts", mount_path(jobs->mount), name);
	return buffer_take(&path);
}

/* The mount may move between the two looks at its path, and the old place is then unmounted. */
int jobs_check_mounted(struct jobs *jobs, struct error *err)
{
	AUTO_FREE char *path = jobs_mount_path(jobs);
	if (!path)
		return error_oom(err);
	if (mountpoint_is_mounted(jobs->config.store_path, path))
		return 0;
	HOLD(&jobs->lock);
	if (strcmp(path, mount_path(jobs->mount)) != 0)
		return 0;
	return error_msg(err, ENOTCONN,
	                 "someone has unmounted '%s': run `jobfs stop`, and try again", path);
}
