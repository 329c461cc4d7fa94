/* rootfs.h - assembling a layout into a root file system, and moving into it. */
#pragma once

#include "runner/sandbox/layout.h"

/* For init, after sources_open(). On success nothing of the host is mounted but the layout's own
 * binds, and only the artifacts, scratch and the spaces given for writing are writable. */
MUST_CHECK int rootfs_enter(struct layout *layout, struct error *err);

/* Checks, with the calling process's rights, that the job has what it was promised. */
MUST_CHECK int rootfs_check(struct layout *layout, struct error *err);
