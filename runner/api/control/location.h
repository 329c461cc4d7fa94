/* location.h - which store a program means, and whether a service manager runs its daemon. */
#pragma once

#include "fs/base/error.h"

/* Each path that these functions give is absolute, needn't exist, and is the caller's to free. */

/* Makes a path absolute for the daemon, whose working directory is not the client's. */
MUST_CHECK int location_absolute(const char *path, char **out_path, struct error *err);

/* Gives the store that `option` or $JOBFS_STORE names, or else this user's own. `option` may be
 * NULL. */
MUST_CHECK int location_of_own_store(const char *option, char **out_path, struct error *err);

/* Like location_of_own_store(), but for a client, which uses the system's store instead of its own
 * if only the system's has a service. */
MUST_CHECK int location_of_store(const char *option, char **out_path, struct error *err);

/* Whether `jobfsd --service` has served this very directory, rather than one that it was copied
 * from. */
bool location_has_service(const char *store_path);

/* These explain, with the fix, why a client finds no daemon of a service, and why it may not use a
 * store's daemon. Both return a negative errno. The first takes a canonical path. */
int location_explain_no_daemon(const char *store_path, struct error *err);
int location_explain_access_denied(const char *store_path, struct error *err);
