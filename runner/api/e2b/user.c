#include "runner/api/e2b/user.h"

#include <limits.h>
#include <string.h>

#include "fs/base/encoding.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/job/job.h"
#include "runner/sandbox/common/accounts.h"

#define BASIC "Basic "

static const struct e2b_user root_user = { "root", ACCOUNT_ROOT_HOME, "root" };
static const struct e2b_user default_user = { E2B_USER_NAME, E2B_USER_HOME };

/* The default user of a job that has no artifacts at E2B_USER_HOME. */
static const struct e2b_user plain_job_user = { ACCOUNT_SANDBOX_NAME, ARTIFACTS_PATH };

static int name_in_header(struct http_call *call, struct buffer *name, struct error *err)
{
	const char *given = http_call_header(call, "Authorization");
	if (!given || !text_starts_any_case(given, BASIC))
		return 0;
	if (!base64_decode(name, given + strlen(BASIC)))
		return http_call_fail(call, 401, err, "Authorization: isn't base64");
	if (name->data)
		name->data[strcspn(name->data, ":")] = '\0';
	return name->failed ? error_oom(err) : 0;
}

/* A call on files starts no command, so nothing else holds it to the template's user. */
static int check_template_allows_root(struct http_call *call, const struct job *job,
                                      struct error *err)
{
	const char *name = job ? job_template_name(job) : NULL;
	if (!name || job_account(job)->uid == 0)
		return 0;
	const struct job_template *template = NULL;
	int rc = templates_find(&call->settings->templates, name, &template, err);
	if (rc < 0 || !template->user)
		return rc;
	return http_call_fail(call, 401, err,
	                      "the template '%s' sets 'user', so a call can't name 'root'", name);
}

/* The query wins over the header, since the query is what a signature covers. */
int e2b_user_from_call(struct http_call *call, const struct e2b_user **out_user, struct error *err)
{
	AUTO_BUFFER struct buffer decoded = { 0 };
	const char *name = http_call_query(call, "username", 0);
	int rc = name || http_call_query(call, "signature", 0)
	                 ? 0
	                 : name_in_header(call, &decoded, err);
	if (rc < 0)
		return rc;
	name = name ?: buffer_text(&decoded);
	AUTO_JOB struct job *job = job_get(call->jobs, &call->job);
	if (!*name || strcmp(name, E2B_USER_NAME) == 0) {
		bool has_home = !job || strcmp(job_artifacts_dir(job) ?: "", E2B_USER_HOME) == 0;
		*out_user = has_home ? &default_user : &plain_job_user;
		return 0;
	}
	if (job && !job_has_root_user(job))
		return http_call_fail(
			call, 401, err,
			"a job that wasn't made through E2B's API, and has no image or "
			"writable root, has only the default user");
	if (strcmp(name, root_user.name) != 0)
		return http_call_fail(call, 401, err,
		                      "there is no user '%.100s': a sandbox has '" E2B_USER_NAME
		                      "' and 'root'",
		                      name);
	*out_user = &root_user;
	return check_template_allows_root(call, job, err);
}

int e2b_user_resolve_path(const struct e2b_user *user, const char *path, struct buffer *out,
                          struct error *err)
{
	path = path ?: "";
	if (strlen(path) >= PATH_MAX)
		return error_msg(err, ENAMETOOLONG, "a path may have %d bytes", PATH_MAX - 1);
	if (path[0] == '~' && (path[1] == '/' || !path[1]))
		path += 1 + strspn(path + 1, "/");
	return path_resolve_lexically(out, user->home) && path_resolve_lexically(out, path)
	               ? 0
	               : error_oom(err);
}

int e2b_user_path_resolve(struct http_call *call, const char *path, struct e2b_user_path *where,
                          struct error *err)
{
	int rc = e2b_user_from_call(call, &where->user, err)
	                 ?: e2b_user_resolve_path(where->user, path, &where->path, err);
	where->sandbox_path = (struct sandbox_path){ call->jobs, &call->job, where->path.data,
		                                     http_call_waiter(call),
		                                     rc < 0 ? NULL : where->user->account };
	return rc;
}

void e2b_user_path_free(struct e2b_user_path *where)
{
	buffer_free(&where->path);
}
