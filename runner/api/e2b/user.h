/* user.h - whom a call in a sandbox is for, and what its paths mean. */
#pragma once

#include "fs/base/buffer.h"
#include "runner/api/http/call.h"
#include "runner/job/files/sandbox_path.h"

struct e2b_user {
	const char *name, *home;
	bool is_root;
};

/* From Basic authorization or ?username=, and by default `user`. An unknown one is a 401. */
MUST_CHECK int e2b_user_from_call(struct http_call *call, const struct e2b_user **out_user,
                                  struct error *err);

/* Makes an absolute path with no "." or "..", in an empty buffer. A relative one and "~" start at
 * the guest's home, which is also what NULL stands for. */
MUST_CHECK int e2b_user_resolve_path(const struct e2b_user *user, const char *path,
                                     struct buffer *out, struct error *err);

/* Both of those, for a place in the call's sandbox. */
struct e2b_user_path {
	const struct e2b_user *user;
	struct sandbox_path sandbox_path;
	struct buffer path; /* the spot's */
};

#define AUTO_USER_PATH CLEANUP(e2b_user_path_free)

/* Start with a zeroed one, and free it after a failure too. */
MUST_CHECK int e2b_user_path_resolve(struct http_call *call, const char *path,
                                     struct e2b_user_path *where, struct error *err);
void e2b_user_path_free(struct e2b_user_path *where);
