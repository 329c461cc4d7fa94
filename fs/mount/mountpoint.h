/* mountpoint.h - where a store is mounted, and whether it can be.
 *
 * Paths of stores are canonical. Nothing here touches a live mount of this process.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* Makes or checks an empty directory for the mount: `wanted`, which is absolute, or if that is NULL
 * one of the store's own under the runtime directory. `current` is where this process has the store
 * mounted now, or NULL, and is given back if `wanted` names it. The caller frees the result. */
MUST_CHECK int mountpoint_prepare(const char *store_path, const char *wanted, const char *current,
                                  char **out_path, struct error *err);

/* Removes a directory that was made for the store under the runtime directory; no other. */
void mountpoint_remove_dir(const char *store_path, const char *path);

/* Unmounts what dead daemons of this store left. Call it with no mount of your own. */
MUST_CHECK int mountpoint_clear_dead(const char *store_path, struct error *err);

/* Whether the store is still mounted there. */
bool mountpoint_is_mounted(const char *store_path, const char *path);

/* Refuses a store that lies in a jobfs mount. */
MUST_CHECK int mountpoint_check_store(const char *store_path, struct error *err);

/* Whether this user can mount FUSE; if not, the cause and the fix. */
MUST_CHECK int mountpoint_probe_fuse(struct buffer *detail, struct error *err);

/* Showing the mount's `jobs/` at a second path, such as /jobs.
 *
 * Under root it is a bind mount. An ordinary user can't make one, and gets a symbolic link.
 */

/* The mount must be served by now. `path` is absolute. */
MUST_CHECK int mountpoint_add_alias(const char *store_path, const char *mount_path,
                                    const char *path, struct error *err);
void mountpoint_remove_alias(const char *path);
