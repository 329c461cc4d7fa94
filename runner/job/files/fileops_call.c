#include "runner/job/files/fileops_call.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "runner/job/internal.h"
#include "runner/sandbox/common/protocol.h"

#define PIPE_BYTES MIB

/* What the sandbox is held for takes a millisecond, and a starved clerk mustn't put off a kill. */
#define HOLD_PATIENCE (200 * MILLISECOND)

static int has_ended(const char *name, struct error *err)
{
	return error_say(err, ESRCH, "the job '%s' has ended, and its files can't change", name);
}

int error_quota(enum limit limit, struct quotas quotas, struct error *err)
{
	if (limit == LIMIT_FILES || limit == LIMIT_NAMES)
		return error_say(
			err, EDQUOT, "it would pass the quota max_files (%" PRIu64 " files%s)",
			quotas.files, limit == LIMIT_NAMES ? ", and room for their paths" : "");
	bool of_file = limit == LIMIT_FILE_BYTES;
	return error_say(err, EDQUOT, "it would pass the quota %s (%s)",
	                 of_file ? "max_file_bytes" : "max_bytes",
	                 size_format(of_file ? quotas.file_bytes : quotas.bytes).text);
}

int error_clerk_lost(struct error *err)
{
	return error_say(err, ESRCH, "the process that worked on it in the sandbox was killed");
}

void errand_let_go(struct errand *errand)
{
	if (errand->holds_sandbox)
		job_release_sandbox(errand->job);
	errand->holds_sandbox = false;
}

int errand_hold(struct errand *errand, struct error *err)
{
	errand->holds_sandbox = errand->holds_sandbox || job_hold_sandbox(errand->job);
	return errand->holds_sandbox ? 0 : has_ended(errand->job->entry.name, err);
}

/* A clerk knows only the errno of what the volume refused. */
int errand_conclude(struct errand *errand, int rc, struct error *err)
{
	errand_let_go(errand);
	struct job *job = errand->job;
	if (rc >= 0 || !job)
		return MIN(rc, 0);
	struct volume_usage usage = volume_usage(job->artifacts);
	if (job_ending(job) != END_NONE)
		return has_ended(job->entry.name, err);
	if (rc == -ECONNRESET)
		return error_clerk_lost(err);
	if (rc == -EDQUOT && usage.last && usage.last < LIMIT_STORE)
		return error_quota(usage.last, usage.quotas, err);
	return rc == -EDQUOT || rc == -ENOSPC ? volume_store_refusal(job->artifacts, err) ?: rc
	                                      : rc;
}

int errand_await(struct errand *errand, int fd, short events, int64_t deadline, struct error *err)
{
	struct pollfd wait = { fd, events };
	int rc = errand->patience.await(errand->patience.context, &wait, 1, deadline, err);
	if (rc == 0)
		return error_say(err, ETIMEDOUT, "the sandbox got no further with it for %s",
		                 duration_format(CLERK_PATIENCE).text);
	return MIN(rc, 0);
}

int errand_hear(struct errand *errand, json_t **out_answer, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	int64_t now = clock_steady();
	int rc = wire_receive(&errand->clerk, errand->holds_sandbox ? now + HOLD_PATIENCE : 0,
	                      &answer, NULL, err);
	while (rc == -ETIMEDOUT) {
		errand_let_go(errand);
		rc = errand_await(errand, errand->clerk.fd, POLLIN, now + CLERK_PATIENCE, err);
		if (rc < 0)
			return rc;
		rc = wire_receive(&errand->clerk, 0, &answer, NULL, err);
	}
	rc = rc ?: message_to_error(answer, err);
	if (rc == 0 && out_answer)
		*out_answer = TAKE(answer);
	return rc;
}

/* A clerk that is gone may have said why. */
int errand_ask(struct errand *errand, json_t *request, const struct wire_fds *fds,
               json_t **out_answer, struct error *err)
{
	int rc = wire_send(&errand->clerk, request, fds, err);
	return rc < 0 && rc != -ECONNRESET ? rc : errand_hear(errand, out_answer, err);
}

int errand_pipe(int ours, int *out_ours, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	fcntl(ends[ours], F_SETFL, O_NONBLOCK);
	fcntl(ends[ours], F_SETPIPE_SZ, (int)PIPE_BYTES); /* or it stays smaller */
	*out_ours = ends[ours];
	return ends[!ours];
}

static int await_sandbox(struct errand *errand, struct error *err)
{
	struct follower *follower = NULL;
	int rc = follower_new(errand->job, FOLLOW_STAGE, &follower, err);
	while (rc == 0 && follower_check(follower) == STAGE_SUBMITTED)
		rc = errand_await(errand, follower_fd(follower), POLLIN, NEVER, err);
	follower_free(follower);
	return rc;
}

static void count_errand(struct job *job, int step)
{
	HOLD(&job->jobs->lock);
	job->errands += (size_t)step;
	job->idle_since = clock_steady();
	eventfd_write(job->wake_fd, 1);
}

static int check_unpaused(struct job *job, struct error *err)
{
	HOLD(&job->jobs->lock);
	return job_check_unpaused(job, err);
}

int errand_begin(struct errand *errand, struct jobs *jobs, const struct catalog_entry *entry,
                 struct patience patience, struct error *err)
{
	*errand = (struct errand){ job_get(jobs, entry), patience, .clerk = { -1 } };
	if (!errand->job)
		return has_ended(entry->name, err);
	count_errand(errand->job, 1);
	int rc = await_sandbox(errand, err) ?: errand_hold(errand, err);
	rc = rc ?: check_unpaused(errand->job, err);
	return rc ?: sandbox_hire_clerk(errand->job->sandbox, &errand->clerk.fd, err);
}

void errand_end(struct errand *errand)
{
	if (!errand->job)
		return;
	errand_let_go(errand);
	close_fd(&errand->clerk.fd);
	wire_free(&errand->clerk);
	count_errand(errand->job, -1);
	job_release(TAKE(errand->job));
}
