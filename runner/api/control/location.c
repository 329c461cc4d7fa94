#include "runner/api/control/location.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/env.h"
#include "fs/base/io.h"
#include "runner/api/control/protocol.h"

#define SYSTEM_STORE "/var/lib/jobfs"

int location_absolute(const char *path, char **out_path, struct error *err)
{
	if (!*path)
		return error_msg(err, EINVAL, "the path is empty");
	AUTO_BUFFER struct buffer absolute = { 0 };
	if (*path != '/') {
		AUTO_FREE char *here = getcwd(NULL, 0);
		if (!here)
			return error_set(err, errno, "find the working directory");
		buffer_printf(&absolute, "%s/", here);
	}
	if (!buffer_printf(&absolute, "%s", path))
		return error_oom(err);
	*out_path = buffer_take(&absolute);
	return 0;
}

/* Appends the path of this user's own store. Returns false for a user with no home. */
static bool find_own(struct buffer *path)
{
	const char *data = env_value("XDG_DATA_HOME"), *home = env_value("HOME");
	if (geteuid() == 0)
		buffer_printf(path, SYSTEM_STORE);
	else if (data && *data == '/')
		buffer_printf(path, "%s/jobfs", data);
	else if (home && *home == '/')
		buffer_printf(path, "%s/.local/share/jobfs", home);
	else
		return false;
	return true;
}

int location_of_own_store(const char *option, char **out_path, struct error *err)
{
	const char *named = option ?: env_value("JOBFS_STORE");
	if (named)
		return location_absolute(named, out_path, err);
	AUTO_BUFFER struct buffer path = { 0 };
	if (!find_own(&path))
		return error_msg(err, EINVAL, "$HOME is not set: name a store with --store DIR");
	return path.failed ? error_oom(err) : location_absolute(path.data, out_path, err);
}

int location_of_store(const char *option, char **out_path, struct error *err)
{
	AUTO_BUFFER struct buffer own = { 0 };
	bool shared = !option && !env_value("JOBFS_STORE") && location_has_service(SYSTEM_STORE) &&
	              !(find_own(&own) && location_has_service(buffer_text(&own)));
	return location_of_own_store(shared ? SYSTEM_STORE : option, out_path, err);
}

bool location_has_service(const char *store_path)
{
	AUTO_CLOSE int store = open(store_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_BUFFER struct buffer served = { 0 };
	if (store < 0 || io_read_file(store, SERVICE_MARKER_FILE, PATH_MAX, &served, NULL) < 0 ||
	    served.size == 0)
		return false;
	buffer_splice(&served, served.size - 1, 1, NULL, 0); /* Drops the newline. */
	struct stat here, there;
	return fstat(store, &here) == 0 && stat(buffer_text(&served), &there) == 0 &&
	       here.st_dev == there.st_dev && here.st_ino == there.st_ino;
}

static const char *how_to_start_service(const char *store_path)
{
	AUTO_FREE char *system = realpath(SYSTEM_STORE, NULL);
	if (system && strcmp(system, store_path) == 0)
		return "run `sudo systemctl start jobfs`, or see `journalctl -u jobfs`";
	AUTO_BUFFER struct buffer own = { 0 };
	AUTO_FREE char *users = find_own(&own) ? realpath(buffer_text(&own), NULL) : NULL;
	if (users && strcmp(users, store_path) == 0)
		return "run `systemctl --user start jobfs`, or see `journalctl --user -u jobfs`";
	return "start what runs `jobfsd --service` for it";
}

int location_explain_no_daemon(const char *store_path, struct error *err)
{
	return error_msg(err, ENOTCONN,
	                 "the service of the store '%s' isn't running: %s. If it is gone for good, "
	                 "remove '%s/" SERVICE_MARKER_FILE "'",
	                 store_path, how_to_start_service(store_path), store_path);
}

int location_explain_access_denied(const char *store_path, struct error *err)
{
	AUTO_CLOSE int store = open(store_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat socket;
	struct group entry, *group = NULL;
	char members[64 * 1024];
	if (fstatat(store, CONTROL_SOCKET, &socket, 0) == 0 && socket.st_mode & S_IWGRP)
		(void)getgrgid_r(socket.st_gid, &entry, members, sizeof(members), &group);
	if (!group)
		return error_msg(err, EACCES,
		                 "permission denied: the store '%s' is only for its owner and the "
		                 "members of its control.group. --store DIR names one of your own",
		                 store_path);
	return error_msg(err, EACCES,
	                 "permission denied: the store '%s' is only for its owner and its "
	                 "control.group, '%s': join that and log in again, or name a store of your "
	                 "own with --store DIR",
	                 store_path, group->gr_name);
}
