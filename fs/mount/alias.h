/* alias.h - showing the mount's `jobs/` at a second path, such as /jobs.
 *
 * Under root it is a bind mount. An ordinary user can't make one, and gets a symbolic link.
 */
#pragma once

#include "fs/base/error.h"

/* The mount must be served by now. `path` is absolute. */
MUST_CHECK int alias_make(const char *store_path, const char *mount_path, const char *path,
                          struct error *err);
void alias_remove(const char *path);
