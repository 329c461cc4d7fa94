/* A second path for the mount's `jobs/`: the setting mount.jobs_path. */
#include "fs/mount/mountpoint.h"

#include <libgen.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/base/path.h"

/* Binds in a child that holds no descriptor of the FUSE connection, since resolving `jobs` passes
 * through the mount. */
static int bind_jobs(const char *jobs, const char *path, struct error *err)
{
	pid_t child = _Fork();
	if (child == 0) {
		close_range(0, ~0U, 0);
		_exit(mount(jobs, path, NULL, MS_BIND, NULL) < 0 ? errno : 0);
	}
	int status = 0;
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return error_set(err, errno, "start a process");
	if (status == 0)
		return 0;
	return error_set(err, WIFEXITED(status) ? WEXITSTATUS(status) : EINTR, "bind jobs/ on '%s'",
	                 path);
}

/* Only a link that a daemon could have left is replaced. */
static int link_jobs(const char *jobs, const char *path, struct error *err)
{
	char old[PATH_MAX] = "";
	if (readlink(path, old, sizeof(old) - 1) > 0 && strcmp(basename(old), "jobs") == 0)
		unlink(path);
	else
		rmdir(path);
	if (symlink(jobs, path) < 0)
		return error_set(
			err, errno,
			"without root it is a link, so its place must be free and its directory "
			"yours: make '%s'",
			path);
	return 0;
}

static int add_alias(const char *store_path, const char *mount_path, const char *path,
                     struct error *err)
{
	AUTO_BUFFER struct buffer jobs = { 0 };
	if (!buffer_printf(&jobs, "%s/jobs", mount_path))
		return error_oom(err);
	if (path_within(path, mount_path) || path_within(mount_path, path))
		return error_msg(err, EINVAL, "'%s' and the mount '%s' mustn't lie in one another",
		                 path, mount_path);
	if (geteuid() != 0)
		return link_jobs(jobs.data, path, err);
	AUTO_FREE char *point = NULL;
	int rc = mountpoint_prepare(store_path, path, mount_path, &point, err);
	return rc ?: bind_jobs(jobs.data, point, err);
}

int mountpoint_add_alias(const char *store_path, const char *mount_path, const char *path,
                         struct error *err)
{
	int rc = add_alias(store_path, mount_path, path, err);
	return rc < 0 ? error_wrap(err, rc, "mount.jobs_path") : 0;
}

void mountpoint_remove_alias(const char *path)
{
	if ((geteuid() == 0 ? umount2(path, MNT_DETACH) : unlink(path)) < 0)
		log_line("remove '%s': %s", path, strerror(errno));
}
