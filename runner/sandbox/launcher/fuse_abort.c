#include "runner/sandbox/launcher/fuse_abort.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/mountinfo.h"

#define FUSECTL "/sys/fs/fuse/connections"

enum {
	KERNEL_MINOR_BITS = 20 /* fusectl names a connection by the kernel's own form of dev_t */
};

static int open_abort_file(int fusectl, const struct mount_record *mount)
{
	char name[32];
	(void)snprintf(name, sizeof(name), "%u/abort",
	               mount->major << KERNEL_MINOR_BITS | mount->minor);
	return fusectl < 0 ? -1 : openat(fusectl, name, O_WRONLY | O_CLOEXEC);
}

/* Mounts a fusectl that is attached nowhere, so no one else sees it. Only root may do this. */
static int mount_own_fusectl(void)
{
	AUTO_CLOSE int context = fsopen("fusectl", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

int fuse_abort_open(const char *mount_point, int *out_abort_fd, struct error *err)
{
	AUTO_MOUNTINFO struct mountinfo mounts = { 0 };
	int rc = mountinfo_read(&mounts, err);
	if (rc < 0)
		return rc;
	const struct mount_record *mount = mountinfo_find(&mounts, mount_point);
	if (!mount || strcmp(mount->point, mount_point) != 0 || !text_starts(mount->type, "fuse"))
		return error_msg(err, ENOENT, "'%s' is not a FUSE mount point", mount_point);

	AUTO_CLOSE int shared = open(FUSECTL, O_PATH | O_CLOEXEC);
	int abort_fd = open_abort_file(shared, mount);
	if (abort_fd < 0) {
		AUTO_CLOSE int own = mount_own_fusectl();
		abort_fd = open_abort_file(own, mount);
	}
	if (abort_fd < 0)
		return error_msg(
			err, EOPNOTSUPP,
			"fusectl isn't mounted, so a crash of the daemon could leave users "
			"of '%s' hanging: run 'sudo mount -t fusectl none " FUSECTL "'",
			mount_point);
	*out_abort_fd = abort_fd;
	return 0;
}

void fuse_abort_trigger(int abort_fd)
{
	/* Any byte will do, and there is no one left to tell of a failure. */
	TEMP_FAILURE_RETRY(write(abort_fd, "1", 1));
}
