#include "runner/sandbox/common/overlay.h"

#include <stdio.h>
#include <sys/mount.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/procfs.h"

int overlay_create(int directory, int empty)
{
	char layers[2 * sizeof(struct fd_path)];
	(void)snprintf(layers, sizeof(layers), "%s:%s", fd_path(directory).text,
	               fd_path(empty).text);
	/* Without xino, layers on two file systems give a directory another device than its files,
	 * and a new inode number after each refresh. */
	AUTO_CLOSE int context = fsopen("overlay", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "lowerdir", layers, 0) < 0 ||
	    fsconfig(context, FSCONFIG_SET_STRING, "xino", "auto", 0) < 0 ||
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return take_fd(&context);
}

/* The kernel drops a file system's unused dentries whenever it is reconfigured. */
int overlay_refresh(int context)
{
	if (fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0)
		return -1;
	return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}
