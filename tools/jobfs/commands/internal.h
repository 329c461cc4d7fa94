/* patcher.h - printing the daemon's answer to `diff` as a patch, by way of jobfs-patch. */
#pragma once

#include "fs/base/error.h"
#include "tools/confined/patch.h"

struct changed_file {
	char *path;
	struct patch_modes modes;
};

/* `versions` is the daemon's pipe. -ENODATA if it ends early, of which the daemon tells the cause.
 * A path that would have git refuse the whole patch is left out, with a warning. */
MUST_CHECK int patcher_print(const struct changed_file *files, size_t count, int versions,
                             struct error *err);
