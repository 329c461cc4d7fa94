#include "runner/job/jobs.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/mount/mountpoint.h"
#include "runner/job/internal.h"

int jobs_open(const struct jobs_config *config, struct jobs **out_jobs, struct error *err)
{
	AUTO_FREE struct jobs *jobs = calloc(1, sizeof(*jobs));
	if (!jobs)
		return error_oom(err);
	jobs->config = *config;
	list_init(&jobs->live);
	list_init(&jobs->active);
	int rc = mountpoint_check_store(config->store_path, err);
	if (rc == 0)
		rc = store_open(config->store_path, config->store_bytes, &jobs->store, err);
	if (rc == 0)
		*out_jobs = TAKE(jobs);
	return rc;
}

/* Reading this link takes none of the locks that a process may hold while it waits for us. */
static bool is_sandboxed(void *context, pid_t pid)
{
	struct jobs *jobs = context;
	char path[64];
	struct stat namespace;
	(void)snprintf(path, sizeof(path), "/proc/%d/ns/pid", pid);
	if (stat(path, &namespace) < 0)
		return false;
	HOLD(&jobs->lock);
	LIST_EACH (link, &jobs->live)
		if (CONTAINER_OF(link, struct job, link)->pid_namespace == namespace.st_ino)
			return true;
	return false;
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
		.store = jobs->store,
		.tree = jobs->tree,
		.catalog = jobs->catalog,
		.job_uid = user.uid,
		.job_gid = user.gid,
		.context = jobs,
		.write_document = jobs_write_document,
		.is_sandboxed = is_sandboxed,
		.on_lost = on_lost,
	};
	struct mount *mount = NULL;
	int rc = mount_start(&config, &mount, err);
	if (rc == 0)
		rc = launcher_guard_mount(jobs->launcher, path, err);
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
		mountpoint_tidy(jobs->config.store_path, path);
}

int jobs_serve(struct jobs *jobs, const char *path, struct error *err)
{
	AUTO_FREE char *point = NULL;
	struct tree_hooks hooks = { artifact_write_record, mount_catch_up };
	jobs->catalog = catalog_new();
	int rc = jobs->catalog ? mountpoint_clear_dead(jobs->config.store_path, err)
	                       : error_oom(err);
	if (rc == 0)
		rc = mountpoint_prepare(jobs->config.store_path, path, NULL, &point, err);
	if (rc == 0)
		rc = tree_open(jobs->store, hooks, &jobs->tree, err);
	if (rc == 0)
		rc = jobs_load(jobs, err);
	if (rc == 0)
		rc = launcher_start(&jobs->launcher, err);
	return rc < 0 ? rc : start_mount(jobs, point, &jobs->mount, err);
}

static void begin_move(struct jobs *jobs, size_t *out_running)
{
	HOLD(&jobs->lock);
	while (jobs->moving)
		pthread_cond_wait(&jobs->changed, &jobs->lock);
	jobs->moving = true;
	*out_running = jobs->running;
}

/* Returns the old mount, if there is a new one. */
static struct mount *end_move(struct jobs *jobs, struct mount *new)
{
	HOLD(&jobs->lock);
	struct mount *old = new ? jobs->mount : NULL;
	jobs->mount = new ?: jobs->mount;
	jobs->moving = false;
	pthread_cond_broadcast(&jobs->changed);
	return old;
}

/* The new mount comes first, so that a failure changes nothing. The two can't disagree meanwhile,
 * as nothing can be written while no job runs. */
int jobs_move_mount(struct jobs *jobs, const char *path, struct error *err)
{
	size_t running;
	begin_move(jobs, &running);
	const char *current = mount_path(jobs->mount);
	AUTO_FREE char *point = NULL;
	struct mount *mount = NULL;
	int rc = mountpoint_prepare(jobs->config.store_path, path, current, &point, err);
	if (rc == 0 && strcmp(point, current) != 0)
		rc = running > 0
		             ? error_say(err, EBUSY, "the mount can't move while a job is running")
		             : start_mount(jobs, point, &mount, err);
	stop_mount(jobs, end_move(jobs, mount));
	return rc;
}

char *jobs_mount_path(struct jobs *jobs)
{
	HOLD(&jobs->lock);
	return strdup(mount_path(jobs->mount));
}

struct jobs_status jobs_status(struct jobs *jobs)
{
	struct jobs_status status = {
		.jobs = catalog_count(jobs->catalog),
		.store_bytes = store_usage(jobs->store).bytes,
	};
	if (store_fault(jobs->store, &status.store_fault) == 0)
		status.store_fault.code = 0;
	HOLD(&jobs->lock);
	status.running = jobs->running;
	return status;
}

void jobs_stop(struct jobs *jobs)
{
	HOLD(&jobs->lock);
	jobs->stopping = true;
	LIST_EACH (link, &jobs->active)
		job_end(CONTAINER_OF(link, struct job, active_link), END_STOPPED);
	while (!list_empty(&jobs->active))
		pthread_cond_wait(&jobs->changed, &jobs->lock);
}

int jobs_close(struct jobs *jobs, struct error *err)
{
	if (!jobs)
		return 0;
	stop_mount(jobs, jobs->mount);
	launcher_stop(jobs->launcher);
	for (struct list *link; (link = list_pop(&jobs->live));)
		job_release(CONTAINER_OF(link, struct job, link));
	tree_close(jobs->tree);
	catalog_free(jobs->catalog);
	int rc = store_close(jobs->store, err);
	free(jobs);
	return rc;
}
