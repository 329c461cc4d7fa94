/* mount.c - starting and moving the service's mount, and telling it whether a caller is a job. */
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/mount/mountpoint.h"
#include "runner/job/records/internal.h"
#include "runner/service/internal.h"

/* Reading /proc/PID/ns/pid takes none of the locks that a process may hold while it waits for the
 * mount. A caller in a pid namespace that isn't below ours has pid 0, and is no job. */
static enum caller_kind identify_caller(void *context, pid_t pid, struct sandbox_owner *out_user)
{
	struct jobs *jobs = context;
	char path[64];
	struct stat namespace;
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	*out_user = (struct sandbox_owner){ 0 };
	if (pid == 0)
		return CALLER_HOST;
	if (stat(path, &namespace) < 0)
		return sandbox_is_init(pid) ? CALLER_JOB : CALLER_UNKNOWN;
	bool is_job = registry_find_user(&jobs->registry, namespace.st_ino, out_user);
	return is_job ? CALLER_JOB : CALLER_HOST;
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
		.id_range = user.id_range,
		.context = jobs,
		.write_virtual_file = jobs_write_virtual_file,
		.identify = identify_caller,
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
static int set_alias(struct jobs *jobs, const struct mount *mount, struct error *err)
{
	const char *path = jobs->config.jobs_path;
	if (service_of(jobs)->has_jobs_alias)
		mountpoint_remove_alias(path);
	int rc = path && mount ? mountpoint_add_alias(jobs->config.store_path, mount_path(mount),
	                                              path, err)
	                       : 0;
	service_of(jobs)->has_jobs_alias = path && mount && rc == 0;
	return rc;
}

/* Returns the mount that it replaces, which no other thread is then reading. Either may be NULL. */
static struct mount *swap_mount(struct jobs *jobs, struct mount *mount)
{
	HOLD(&jobs->mount_lock);
	struct mount *old = jobs->mount;
	jobs->mount = mount;
	return old;
}

int jobs_mount(struct jobs *jobs, const char *point, struct error *err)
{
	struct mount *mount = NULL;
	int rc = start_mount(jobs, point, &mount, err);
	if (rc < 0)
		return rc;
	swap_mount(jobs, mount);
	return set_alias(jobs, mount, err);
}

void jobs_unmount(struct jobs *jobs)
{
	IGNORE_RESULT(set_alias(jobs, NULL, NULL));
	stop_mount(jobs, swap_mount(jobs, NULL));
}

/* The new mount comes first, so that a failure changes nothing. Each has a cache of its own, but
 * nobody has a reason to use the new one before the old is gone. */
static int replace_mount(struct jobs *jobs, const char *point, struct error *err)
{
	struct mount *new = NULL;
	if (mount_has_writers(jobs->mount))
		return error_msg(
			err, EBUSY,
			"the mount can't move while a file in a space is open for writing");
	int rc = start_mount(jobs, point, &new, err);
	if (rc != 0)
		return rc;
	stop_mount(jobs, swap_mount(jobs, new));
	spaces_forget_lookups(jobs->spaces);
	return set_alias(jobs, new, err);
}

int jobs_move_mount(struct jobs *jobs, const char *path, struct error *err)
{
	HOLD(&service_of(jobs)->admission_lock);
	const char *current = mount_path(jobs->mount);
	AUTO_FREE char *point = NULL;
	int rc = jobs_check_mounted(jobs, err)
	                 ?: mountpoint_prepare(jobs->config.store_path, path, current, &point, err);
	if (rc != 0 || strcmp(point, current) == 0)
		return rc;
	if (registry_count_running(&jobs->registry, ANY_TENANT) > 0)
		return error_msg(err, EBUSY, "the mount can't move while a job is running");
	return replace_mount(jobs, point, err);
}
