/* etc_overlay.c - the /etc of a root in memory (see root_overlay.h). */
#include "runner/sandbox/setup/root_overlay.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/setup/bind_mount.h"

#define ETC_OWN_LAYER "own-etc"

int etc_overlay_attach_copy(const struct mount_entry *etc, struct error *err)
{
	if (mkdir(ETC_COPY_LAYER, 0755) < 0 ||
	    move_mount(etc->tree, "", AT_FDCWD, ETC_COPY_LAYER, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return error_set(err, errno, "mount the copy of /etc");
	return 0;
}

static int make_own_layer(struct mount_plan *plan, const struct mount_entry *etc, struct error *err)
{
	AUTO_CLOSE int layer =
		mkdir(ETC_OWN_LAYER, 0755) < 0 ? -1 : open(ETC_OWN_LAYER, O_PATH | O_CLOEXEC);
	if (layer < 0)
		return error_set(err, errno, "make the sandbox's /etc");
	return own_layer_write_etc(plan, etc, layer, err);
}

/* With xino, the kernel would log a line for each job. */
int etc_overlay_open(struct mount_plan *plan, struct mount_entry *etc, struct error *err)
{
	int rc = etc_overlay_attach_copy(etc, err) ?: make_own_layer(plan, etc, err);
	if (rc < 0)
		return rc;
	close_fd(&etc->tree);
	static const char layers[] = ETC_OWN_LAYER "/etc:" ETC_COPY_LAYER "/etc";
	AUTO_CLOSE int context = fsopen("overlay", FSOPEN_CLOEXEC);
	if (context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "lowerdir", layers, 0) == 0 &&
	    fsconfig(context, FSCONFIG_SET_STRING, "xino", "off", 0) == 0 &&
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		etc->tree = fsmount(context, FSMOUNT_CLOEXEC, BIND_READ_ONLY);
	return etc->tree < 0 ? diagnose_setup(errno, "mount the overlay of /etc", err) : 0;
}
