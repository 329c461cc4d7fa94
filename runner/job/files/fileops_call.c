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
#define HOLD_TIMEOUT (200 * MILLISECOND)

static int has_ended(const char *name, struct error *err)
{
	return error_msg(err, ESRCH, "the job '%s' has ended, and its files can't change", name);
}

int fileops_call_quota_error(enum quota_limit limit, struct quotas quotas, struct error *err)
{
	if (limit == LIMIT_FILES || limit == LIMIT_NAMES)
		return error_msg(
			err, EDQUOT, "it would pass the quota max_files (%" PRIu64 " files%s)",
			quotas.files, limit == LIMIT_NAMES ? ", and room for their paths" : "");
	bool of_file = limit == LIMIT_FILE_BYTES;
	return error_msg(err, EDQUOT, "it would pass the quota %s (%s)",
	                 of_file ? "max_file_bytes" : "max_bytes",
	                 size_format(of_file ? quotas.file_bytes : quotas.bytes).text);
}

int fileops_call_lost_error(struct error *err)
{
	return error_msg(err, ESRCH, "the process that worked on it in the sandbox was killed");
}

void fileops_call_unlock_sandbox(struct fileops_call *fileops_call)
{
	if (fileops_call->holds_sandbox)
		job_unlock_sandbox(fileops_call->job);
	fileops_call->holds_sandbox = false;
}

int fileops_call_lock_sandbox(struct fileops_call *fileops_call, struct error *err)
{
	fileops_call->holds_sandbox =
		fileops_call->holds_sandbox || job_lock_sandbox(fileops_call->job);
	return fileops_call->holds_sandbox ? 0 : has_ended(fileops_call->job->entry.name, err);
}

/* A clerk knows only the errno of what the volume refused. */
int fileops_call_finish(struct fileops_call *fileops_call, int rc, struct error *err)
{
	fileops_call_unlock_sandbox(fileops_call);
	struct job *job = fileops_call->job;
	if (rc >= 0 || !job)
		return MIN(rc, 0);
	struct volume_usage usage = volume_usage(job->files.artifacts);
	if (job_end_reason(job) != END_NONE)
		return has_ended(job->entry.name, err);
	if (rc == -ECONNRESET)
		return fileops_call_lost_error(err);
	if (rc == -EDQUOT && usage.last && usage.last < LIMIT_STORE)
		return fileops_call_quota_error(usage.last, usage.quotas, err);
	return rc == -EDQUOT || rc == -ENOSPC
	               ? volume_store_refusal(job->files.artifacts, err) ?: rc
	               : rc;
}

int fileops_call_poll(struct fileops_call *fileops_call, int fd, short events, int64_t deadline,
                      struct error *err)
{
	struct pollfd wait = { fd, events };
	int rc = fileops_call->waiter.await(fileops_call->waiter.context, &wait, 1, deadline, err);
	if (rc == 0)
		return error_msg(err, ETIMEDOUT, "the sandbox got no further with it for %s",
		                 duration_format(FILEOPS_TIMEOUT).text);
	return MIN(rc, 0);
}

int fileops_call_receive(struct fileops_call *fileops_call, json_t **out_answer, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	int64_t now = clock_steady();
	int rc = wire_receive(&fileops_call->fileops_wire,
	                      fileops_call->holds_sandbox ? now + HOLD_TIMEOUT : 0, &answer, NULL,
	                      err);
	while (rc == -ETIMEDOUT) {
		fileops_call_unlock_sandbox(fileops_call);
		rc = fileops_call_poll(fileops_call, fileops_call->fileops_wire.fd, POLLIN,
		                       now + FILEOPS_TIMEOUT, err);
		if (rc < 0)
			return rc;
		rc = wire_receive(&fileops_call->fileops_wire, 0, &answer, NULL, err);
	}
	rc = rc ?: message_to_error(answer, err);
	if (rc == 0 && out_answer)
		*out_answer = TAKE(answer);
	return rc;
}

/* A clerk that is gone may have said why. */
int fileops_call_request(struct fileops_call *fileops_call, json_t *request,
                         const struct wire_fds *fds, json_t **out_answer, struct error *err)
{
	int rc = wire_send(&fileops_call->fileops_wire, request, fds, err);
	return rc < 0 && rc != -ECONNRESET ? rc
	                                   : fileops_call_receive(fileops_call, out_answer, err);
}

int fileops_call_pipe(int ours, int *out_ours, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	fcntl(ends[ours], F_SETFL, O_NONBLOCK);
	fcntl(ends[ours], F_SETPIPE_SZ, (int)PIPE_BYTES); /* or it stays smaller */
	*out_ours = ends[ours];
	return ends[!ours];
}

static int await_sandbox(struct fileops_call *fileops_call, struct error *err)
{
	struct follower *follower = NULL;
	int rc = follower_new(fileops_call->job, FOLLOW_STAGE, &follower, err);
	while (rc == 0 && follower_check(follower) == STAGE_SUBMITTED)
		rc = fileops_call_poll(fileops_call, follower_fd(follower), POLLIN, NEVER, err);
	follower_free(follower);
	return rc;
}

static void count_errand(struct job *job, int step)
{
	HOLD(&job->lock);
	job->deadlines.fileops_calls += (size_t)step;
	job->deadlines.idle_since = clock_steady();
	eventfd_write(job->state.wake_fd, 1);
}

static int check_unpaused(struct job *job, struct error *err)
{
	HOLD(&job->lock);
	return job_check_unpaused(job, err);
}

int fileops_call_begin(struct fileops_call *fileops_call, struct jobs *jobs,
                       const struct catalog_entry *entry, struct waiter waiter, struct error *err)
{
	*fileops_call =
		(struct fileops_call){ job_get(jobs, entry), waiter, .fileops_wire = { -1 } };
	if (!fileops_call->job)
		return has_ended(entry->name, err);
	count_errand(fileops_call->job, 1);
	int rc = await_sandbox(fileops_call, err) ?: fileops_call_lock_sandbox(fileops_call, err);
	rc = rc ?: check_unpaused(fileops_call->job, err);
	return rc
	               ?: sandbox_start_fileops(fileops_call->job->sandbox.handle,
	                                        &fileops_call->fileops_wire.fd, err);
}

void fileops_call_end(struct fileops_call *fileops_call)
{
	if (!fileops_call->job)
		return;
	fileops_call_unlock_sandbox(fileops_call);
	close_fd(&fileops_call->fileops_wire.fd);
	wire_free(&fileops_call->fileops_wire);
	count_errand(fileops_call->job, -1);
	job_release(TAKE(fileops_call->job));
}
