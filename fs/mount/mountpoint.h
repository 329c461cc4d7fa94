/* mountpoint.h - choosing and checking the directory on which a store is mounted.
 *
 * Each `store_path` must be canonical. Nothing here touches a live mount of this process.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"

/* Makes or checks an empty directory for the mount. That is the absolute path `wanted` or, if that
 * is NULL, the store's default under the runtime directory. `current` is where this process has the
 * store mounted, or NULL; if `wanted` names it, it is the result. The caller frees the result. */
MUST_CHECK int mountpoint_prepare(const char *store_path, const char *wanted, const char *current,
                                  char **out_path, struct error *err);

/* As mountpoint_prepare(), for a mount of layers, while the store is mounted on `mount_path`.
 * `tag` becomes part of the name. The caller removes the directory after unmounting it. */
MUST_CHECK int mountpoint_prepare_layers(const char *store_path, const char *mount_path,
                                         const char *tag, char **out_path, struct error *err);

/* Removes `path` if it is the store's default mount point, and otherwise does nothing. */
void mountpoint_remove_dir(const char *store_path, const char *path);

/* Unmounts what dead daemons of this store left. Call it before mounting the store. */
MUST_CHECK int mountpoint_clear_dead(const char *store_path, struct error *err);

/* Whether the store is mounted on `path`. */
bool mountpoint_is_mounted(const char *store_path, const char *path);

/* Refuses a store that lies in a jobfs mount. */
MUST_CHECK int mountpoint_check_store(const char *store_path, struct error *err);

/* Checks that this user can mount FUSE. If not, the error gives the cause and the fix. */
MUST_CHECK int mountpoint_probe_fuse(struct buffer *detail, struct error *err);

/* Shows the mount's `jobs/` at a second, absolute path, such as /jobs. Under root that is a bind
 * mount. An ordinary user can't make one, and gets a symbolic link. The mount must be running. */
MUST_CHECK int mountpoint_add_alias(const char *store_path, const char *mount_path,
                                    const char *path, struct error *err);
void mountpoint_remove_alias(const char *path);
