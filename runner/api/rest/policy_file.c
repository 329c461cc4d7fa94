/* policy_file.c - reads a policy file that a request names, without leaving the operator's
 * policy_dir.
 *
 * The path is walked here, a name at a time, because the kernel's RESOLVE_BENEATH would refuse an
 * absolute link that stays inside, and would walk into our own mount.
 */
#include "runner/api/rest/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "runner/policy/policy.h"
#include "runner/sandbox/common/mountinfo.h"

enum {
	LINKS_MAX = 40 /* The kernel's limit too. */
};

struct confined_dir {
	const struct mountinfo *mounts;
	const char *top;   /* The directory, as a path with no links. */
	const char *alias; /* The directory as the operator spelled it. */
};

/* If `rest` is absolute, makes it relative to the top directory, and resets `resolved` to that
 * directory. */
static int restart_if_absolute(const struct confined_dir *confined_dir, struct buffer *resolved,
                               struct buffer *rest)
{
	if (buffer_text(rest)[0] != '/')
		return 0;
	const char *start = path_within(rest->data, confined_dir->alias) ? confined_dir->alias
	                                                                 : confined_dir->top;
	if (!path_within(rest->data, start))
		return -EXDEV;
	buffer_consume(rest, strlen(start));
	return path_resolve_lexically(resolved, confined_dir->top) ? 0 : -ENOMEM;
}

/* Moves the first name of `rest` to the end of `resolved`. If that name is a link, replaces it in
 * `rest` with its target instead, and returns 1. */
static int step(const struct confined_dir *confined_dir, struct buffer *resolved,
                struct buffer *rest)
{
	buffer_consume(rest, strspn(rest->data, "/"));
	size_t size = strcspn(rest->data, "/");
	AUTO_FREE char *name = strndup(rest->data, size);
	buffer_consume(rest, size);
	if (!name || !path_resolve_lexically(resolved, name))
		return -ENOMEM;
	if (!path_within(resolved->data, confined_dir->top))
		return -EXDEV;
	const struct mount_record *mount = mountinfo_find(confined_dir->mounts, resolved->data);
	if (mount && strcmp(mount->type, "fuse.jobfs") == 0)
		return -EDEADLK;

	char target[PATH_MAX];
	ssize_t got = readlink(resolved->data, target, sizeof(target));
	if (got < 0)
		return errno == EINVAL ? 0 : -errno;
	if (!buffer_splice(rest, 0, 0, target, (size_t)got) ||
	    !path_resolve_lexically(resolved, ".."))
		return -ENOMEM;
	return restart_if_absolute(confined_dir, resolved, rest) ?: 1;
}

/* Resolves `path` to one with no links. */
static int walk(const struct confined_dir *confined_dir, const char *path, struct buffer *resolved)
{
	AUTO_BUFFER struct buffer rest = { 0 };
	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	if (!buffer_printf(&rest, "%s", path) ||
	    !path_resolve_lexically(resolved, confined_dir->top))
		return -ENOMEM;
	int rc = restart_if_absolute(confined_dir, resolved, &rest);
	for (unsigned links = 0; rc >= 0 && rest.size > 0;) {
		rc = step(confined_dir, resolved, &rest);
		if (rc > 0 && ++links > LINKS_MAX)
			return -ELOOP;
	}
	return MIN(rc, 0);
}

/* Nothing is opened for reading before it is known to be a regular file, and a link that has
 * appeared on the path since the walk isn't followed. */
static int read_regular(const char *path, struct buffer *text)
{
	struct stat status;
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EBADFD;
	char same[sizeof("/proc/self/fd/2147483647")];
	(void)snprintf(same, sizeof(same), "/proc/self/fd/%d", fd);
	return io_read_file(AT_FDCWD, same, POLICY_BYTES_MAX, text, NULL);
}

static const char *reason_of(int rc)
{
	switch (-rc) {
	case EXDEV:
		return "It leads outside policy_dir";
	case EDEADLK:
		return "It is on a jobfs mount, which the daemon doesn't read";
	case EBADFD:
		return "Not a regular file";
	case EFBIG:
		return "Larger than the limit of 1 MiB";
	default:
		return strerrordesc_np(-rc);
	}
}

int policy_file_read(const char *dir, const char *path, struct buffer *text, struct error *err)
{
	if (!dir)
		return error_msg(err, EINVAL, "the daemon's settings have no policy_dir");
	AUTO_MOUNTINFO struct mountinfo mounts = { 0 };
	AUTO_BUFFER struct buffer top = { 0 }, resolved = { 0 };
	int rc = mountinfo_read(&mounts, err);
	if (rc < 0)
		return rc;
	rc = walk(&(struct confined_dir){ &mounts, "/", "/" }, dir, &top);
	if (rc < 0)
		return error_msg(err, EINVAL, "the daemon's policy_dir: %s", reason_of(rc));

	rc = walk(&(struct confined_dir){ &mounts, top.data, dir }, path, &resolved)
	             ?: read_regular(resolved.data, text);
	if (rc < 0)
		return error_msg(err, EINVAL, "'%.300s': %s", path, reason_of(rc));
	/* A NUL would end the string, and so cut the policy short. */
	if (strlen(buffer_text(text)) != text->size)
		return error_msg(err, EINVAL,
		                 "'%.300s' has NUL bytes, as UTF-16 does: save it as UTF-8", path);
	return 0;
}
