#include "fs/mount/mountpoint.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <mntent.h>
#include <spawn.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"

#define FUSERMOUNT "/usr/bin/fusermount3"
#define LAYERS_SUFFIX ".layers"

/* Appends the mount point of each jobfs mount, of one store or of any, with a NUL after it. */
static int list_mounts(const char *store_path, struct buffer *out_points, struct error *err)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	if (!table)
		return error_set(err, errno, "read /proc/self/mounts");
	char line[8 * PATH_MAX];
	for (struct mntent mount; getmntent_r(table, &mount, line, sizeof(line));)
		if (strcmp(mount.mnt_type, "fuse.jobfs") == 0 &&
		    (!store_path || strcmp(mount.mnt_fsname, store_path) == 0))
			buffer_add_string(out_points, mount.mnt_dir);
	endmntent(table);
	return out_points->failed ? error_oom(err) : 0;
}

#define EACH_POINT(point, points)                                                                  \
	for (const char *(point) = (points).data;                                                  \
	     (point) && (point) < (points).data + (points).size; (point) += strlen(point) + 1)

static int check_outside_mounts(const char *what, const char *path, struct error *err)
{
	AUTO_BUFFER struct buffer points = { 0 };
	int rc = list_mounts(NULL, &points, err);
	EACH_POINT (point, points)
		if (rc == 0 && path_within(path, point))
			return error_msg(
				err, EINVAL,
				"the %s '%s' is in the jobfs mount '%s': choose another place",
				what, path, point);
	return rc;
}

int mountpoint_check_store(const char *store_path, struct error *err)
{
	return check_outside_mounts("store", store_path, err);
}

bool mountpoint_is_mounted(const char *store_path, const char *path)
{
	AUTO_BUFFER struct buffer points = { 0 };
	if (list_mounts(store_path, &points, NULL) < 0)
		return true;
	EACH_POINT (point, points)
		if (strcmp(point, path) == 0)
			return true;
	return false;
}

static int unmount(const char *path, struct error *err)
{
	if (geteuid() == 0) {
		if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
			return error_set(err, errno, "unmount the dead mount '%s'", path);
		return 0;
	}
	pid_t pid;
	int status = 0;
	char *argv[] = { FUSERMOUNT, "-u", "-z", "--", (char *)path, NULL };
	int code = posix_spawn(&pid, FUSERMOUNT, NULL, NULL, argv, environ);
	if (code)
		return error_set(err, code, "run " FUSERMOUNT);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
		return error_msg(err, EPERM, FUSERMOUNT " couldn't unmount the dead mount '%s'",
		                 path);
	return 0;
}

/* A mount that is still alive belongs to a store that had this path and was then renamed. The test
 * is statfs(), which is never cached. */
int mountpoint_clear_dead(const char *store_path, struct error *err)
{
	AUTO_BUFFER struct buffer points = { 0 };
	int rc = list_mounts(store_path, &points, err);
	EACH_POINT (point, points) {
		if (rc < 0 || statfs(point, &(struct statfs){ 0 }) == 0 ||
		    (errno != ENOTCONN && errno != ECONNABORTED))
			continue;
		rc = unmount(point, err);
		if (fnmatch("*" LAYERS_SUFFIX, point, 0) == 0)
			rmdir(point);
	}
	return rc;
}

static const char *default_base(struct buffer *out)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	struct stat found;
	if (geteuid() == 0)
		buffer_printf(out, "/run/jobfs");
	else if (runtime && runtime[0] == '/' && stat(runtime, &found) == 0 &&
	         found.st_uid == geteuid())
		buffer_printf(out, "%s/jobfs", runtime);
	else /* As under cron, or after `su`, which keeps another user's directory. */
		buffer_printf(out, "/tmp/jobfs-%u", geteuid());
	return buffer_text(out);
}

static const char *default_path(const char *store_path, struct buffer *out)
{
	default_base(out);
	buffer_printf(out, "/%012" PRIx64, XXH3_64bits(store_path, strlen(store_path)) >> 16);
	return buffer_text(out);
}

/* Checks the owner, since anyone can make a name in /tmp. Under root, the mode lets the members of
 * the reader group pass. */
static int make_default_base(struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	const char *base = default_base(&text);
	struct stat found;
	if ((mkdir(base, geteuid() == 0 ? 0755 : 0700) < 0 && errno != EEXIST) ||
	    lstat(base, &found) < 0)
		return error_set(err, errno, "make directory '%s'", base);
	if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid())
		return error_msg(err, EACCES,
		                 "'%s' isn't a directory of this user: remove it, or set "
		                 "mount.path in config.yaml",
		                 base);
	return 0;
}

/* Replaces the link at the end of `done` by its target, at the front of `rest`. */
static void expand_link(struct buffer *done, size_t parent_size, struct buffer *rest,
                        const char *target, size_t size)
{
	size_t keep = target[0] == '/' ? 0 : parent_size;
	buffer_splice(done, keep, done->size - keep, NULL, 0);
	buffer_splice(rest, 0, 0, target, size);
}

/* As realpath(), but the end of the path needn't exist, and it never looks inside `avoid`. */
static int resolve_path(const char *path, const char *avoid, struct buffer *done, struct error *err)
{
	AUTO_BUFFER struct buffer rest = { 0 };
	buffer_printf(&rest, "%s", path);
	for (int links = 0; links <= MAXSYMLINKS && !rest.failed && !done->failed;) {
		buffer_consume(&rest, strspn(rest.data, "/"));
		size_t size = strcspn(rest.data, "/"), parent_size = done->size;
		if (size == 0)
			return buffer_append(done, "/", done->size == 0) ? 0 : error_oom(err);
		if (size == 2 && strncmp(rest.data, "..", 2) == 0 && done->size > 0) {
			size_t keep = (size_t)(strrchr(done->data, '/') - done->data);
			buffer_splice(done, keep, done->size - keep, NULL, 0);
		} else if (strspn(rest.data, ".") < size || size > 2) {
			buffer_printf(done, "/%.*s", (int)size, rest.data);
		}
		buffer_consume(&rest, size);

		char target[PATH_MAX];
		bool may_be_link =
			done->size > parent_size && !(avoid && path_within(done->data, avoid));
		ssize_t length = may_be_link ? readlink(done->data, target, sizeof(target)) : 0;
		if (length > 0) {
			expand_link(done, parent_size, &rest, target, (size_t)length);
			links++;
		}
	}
	return error_set(err, rest.failed || done->failed ? ENOMEM : ELOOP, "resolve '%s'", path);
}

/* A mount would hide the directory's contents. */
static int check_empty(const char *path, struct error *err)
{
	DIR *dir = opendir(path);
	if (!dir)
		return error_set(err, errno, "open the mount point '%s'", path);
	struct dirent *entry;
	while ((entry = readdir(dir)) &&
	       (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")))
		;
	closedir(dir);
	if (entry)
		return error_msg(err, ENOTEMPTY, "the mount point '%s' isn't empty", path);
	if (access(path, W_OK) < 0 && geteuid() != 0)
		return error_set(err, errno, "mount on '%s'", path);
	return 0;
}

static int make_mount_point(const char *store_path, const char *path, struct error *err)
{
	if (path_within(store_path, path) || path_within(path, store_path))
		return error_msg(
			err, EINVAL,
			"the mount point '%s' and the store '%s' mustn't lie in one another", path,
			store_path);
	int rc = check_outside_mounts("mount point", path, err);
	if (rc < 0)
		return rc;
	return path_make_directories(path, 0755, err) ?: check_empty(path, err);
}

int mountpoint_prepare(const char *store_path, const char *wanted, const char *current,
                       char **out_path, struct error *err)
{
	AUTO_BUFFER struct buffer fallback = { 0 }, path = { 0 };
	int rc = wanted ? 0 : make_default_base(err);
	if (rc < 0)
		return rc;
	rc = resolve_path(wanted ?: default_path(store_path, &fallback), current, &path, err);
	if (rc < 0)
		return rc;
	bool is_current = current && strcmp(path.data, current) == 0;
	rc = is_current ? 0 : make_mount_point(store_path, path.data, err);
	if (rc == 0)
		*out_path = buffer_take(&path);
	return rc;
}

/* The runtime directory is no good if the store is mounted on it or above it. */
static bool has_usable_base(const char *mount_path)
{
	AUTO_BUFFER struct buffer text = { 0 }, base = { 0 };
	return resolve_path(default_base(&text), mount_path, &base, NULL) == 0 &&
	       !path_within(base.data, mount_path) && make_default_base(NULL) == 0;
}

int mountpoint_prepare_layers(const char *store_path, const char *mount_path, const char *tag,
                              char **out_path, struct error *err)
{
	AUTO_BUFFER struct buffer path = { 0 };
	if (has_usable_base(mount_path))
		default_path(store_path, &path);
	else
		buffer_printf(&path, "%s", mount_path);
	if (!buffer_printf(&path, "%s" LAYERS_SUFFIX, tag))
		return error_oom(err);
	return mountpoint_prepare(store_path, path.data, mount_path, out_path, err);
}

void mountpoint_remove_dir(const char *store_path, const char *path)
{
	AUTO_BUFFER struct buffer own = { 0 };
	if (strcmp(default_path(store_path, &own), path) == 0)
		rmdir(path);
}

static int probe_device(struct error *err)
{
	AUTO_CLOSE int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	if (device >= 0)
		return 0;
	if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
		return error_msg(
			err, errno,
			"there is no /dev/fuse: run `modprobe fuse` as root or, in a container, "
			"add `--device /dev/fuse`");
	return error_msg(
		err, errno,
		"this user may not open /dev/fuse: run `chmod 666 /dev/fuse` as root, which is "
		"its usual mode, or in a container add `--device /dev/fuse`");
}

int mountpoint_probe_fuse(struct buffer *detail, struct error *err)
{
	int rc = probe_device(err);
	if (rc < 0)
		return rc;
	struct stat helper;
	if (geteuid() != 0 && (stat(FUSERMOUNT, &helper) < 0 || !(helper.st_mode & S_ISUID)))
		return error_msg(err, ENOENT,
		                 "an ordinary user mounts through " FUSERMOUNT
		                 ", which is missing or not set-uid: install the package fuse3");
	/* fsopen() makes no mount, but needs the same capability. */
	AUTO_CLOSE int context = geteuid() == 0 ? fsopen("fuse", FSOPEN_CLOEXEC) : -1;
	if (geteuid() == 0 && context < 0 && errno == EPERM)
		return error_msg(
			err, EPERM,
			"root may not mount here: in a container, add `--cap-add SYS_ADMIN`");
	buffer_printf(detail, "/dev/fuse opens, and mounts are made %s",
	              geteuid() == 0 ? "directly" : "through fusermount3");
	return 0;
}
