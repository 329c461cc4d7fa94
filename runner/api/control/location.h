/* location.h - which store a program means, and whether a service manager runs its daemon. */
#pragma once

#include "fs/base/error.h"

/* Each path that these give is absolute, needn't exist, and is the caller's to free. */

/* A path as the daemon needs it, whose working directory is not ours. */
MUST_CHECK int location_absolute(const char *path, char **out_path, struct error *err);

/* The store that `option` or $JOBFS_STORE names, or else this user's own. `option` may be NULL. */
MUST_CHECK int location_of_own_store(const char *option, char **out_path, struct error *err);

/* The same for a client, which takes the system's store in the place of its own if only the
 * system's has a service. */
MUST_CHECK int location_of_store(const char *option, char **out_path, struct error *err);

/* Whether `jobfsd --service` has served this very directory, and not one that it is a copy of. */
bool location_has_service(const char *store_path);

/* These two say, with the fix, why a client finds no daemon of a service, and why it may not use
 * the daemon of any store. They return a negative errno. The first takes a canonical path. */
int location_explain_no_daemon(const char *store_path, struct error *err);
int location_explain_access_denied(const char *store_path, struct error *err);
