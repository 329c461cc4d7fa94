#include "runner/api/e2b/user.h"

#include <limits.h>
#include <string.h>

#include "fs/base/encoding.h"
#include "fs/base/path.h"
#include "fs/base/text.h"
#include "runner/job/job.h"

#define BASIC "Basic "

static const struct guest guests[] = {
	{ RESIDENT_NAME, RESIDENT_HOME },
	{ "root", ROOT_HOME, true },
};

/* The one user of a job that was made in another way. */
static const struct guest lodger = { "sandbox", ARTIFACTS_PATH };

static int name_in_header(struct call *call, struct buffer *name, struct error *err)
{
	const char *given = call_header(call, "Authorization");
	if (!given || !text_starts_any_case(given, BASIC))
		return 0;
	if (!base64_decode(name, given + strlen(BASIC)))
		return call_refuse(call, 401, err, "Authorization: isn't base64");
	if (name->data)
		name->data[strcspn(name->data, ":")] = '\0';
	return name->failed ? error_oom(err) : 0;
}

/* The query comes first, since that is what a signature covers. */
int guest_of(struct call *call, const struct guest **out_guest, struct error *err)
{
	AUTO_BUFFER struct buffer decoded = { 0 };
	const char *name = call_query(call, "username", 0);
	int rc = name || call_query(call, "signature", 0) ? 0 : name_in_header(call, &decoded, err);
	if (rc < 0)
		return rc;
	name = name ?: buffer_text(&decoded);
	AUTO_JOB struct job *job = job_get(call->jobs, &call->job);
	if (job && !job_is_residence(job)) {
		*out_guest = &lodger;
		return !*name || strcmp(name, RESIDENT_NAME) == 0
		               ? 0
		               : call_refuse(call, 401, err,
		                             "a job that wasn't made through E2B's API has only "
		                             "the default user");
	}
	for (size_t i = 0; i < ARRAY_SIZE(guests); i++) {
		if (!*name || strcmp(name, guests[i].name) == 0) {
			*out_guest = &guests[i];
			return 0;
		}
	}
	return call_refuse(
		call, 401, err,
		"there is no user '%.100s': a sandbox has '" RESIDENT_NAME "' and 'root'", name);
}

int guest_resolve(const struct guest *guest, const char *path, struct buffer *out,
                  struct error *err)
{
	path = path ?: "";
	if (strlen(path) >= PATH_MAX)
		return error_say(err, ENAMETOOLONG, "a path may have %d bytes", PATH_MAX - 1);
	if (path[0] == '~' && (path[1] == '/' || !path[1]))
		path += 1 + strspn(path + 1, "/");
	return path_walk(out, guest->home) && path_walk(out, path) ? 0 : error_oom(err);
}

int whereabouts_find(struct call *call, const char *path, struct whereabouts *where,
                     struct error *err)
{
	int rc = guest_of(call, &where->guest, err)
	                 ?: guest_resolve(where->guest, path, &where->path, err);
	where->spot =
		(struct spot){ call->jobs, &call->job, where->path.data, call_patience(call) };
	return rc;
}

void whereabouts_free(struct whereabouts *where)
{
	buffer_free(&where->path);
}
