/* user.h - the sandbox's user for whom a call acts, and what the call's paths mean. */
#pragma once

#include "fs/base/buffer.h"
#include "runner/api/http/call.h"
#include "runner/job/files/sandbox_path.h"

#define E2B_USER_NAME "user"
#define E2B_USER_HOME "/home/user" /* the artifacts_dir of every sandbox that the API makes */

struct e2b_user {
	const char *name, *home;
	const char *account; /* as a command names its user: NULL for the job's own */
};

/* Reads the user from Basic authorization or ?username=. The default is `user`, and an unknown name
 * is a 401. */
MUST_CHECK int e2b_user_from_call(struct http_call *call, const struct e2b_user **out_user,
                                  struct error *err);

/* Writes an absolute path with no "." or ".." to an empty buffer. A relative path and "~" start at
 * the user's home, and NULL means that home. */
MUST_CHECK int e2b_user_resolve_path(const struct e2b_user *user, const char *path,
                                     struct buffer *out, struct error *err);

/* A user, and a resolved path in the call's sandbox. */
struct e2b_user_path {
	const struct e2b_user *user;
	struct sandbox_path sandbox_path;
	struct buffer path; /* The storage for `sandbox_path.path`. */
};

#define AUTO_USER_PATH CLEANUP(e2b_user_path_free)

/* Start with a zeroed `where`, and free it after a failure too. */
MUST_CHECK int e2b_user_path_resolve(struct http_call *call, const char *path,
                                     struct e2b_user_path *where, struct error *err);
void e2b_user_path_free(struct e2b_user_path *where);
