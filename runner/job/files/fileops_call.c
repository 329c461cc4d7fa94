/* fileops_call.c - requests to a fileops process, and the errors that their failures stand for. */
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

/* The work done with the sandbox locked takes a millisecond, and a starved fileops process mustn't
 * delay a kill. */
#define LOCKED_TIMEOUT (200 * MILLISECOND)

static int error_ended(const char *name, struct error *err)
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

void fileops_call_unlock_sandbox(struct fileops_call *call)
{
	if (call->holds_sandbox)
		job_unlock_sandbox(call->job);
	call->holds_sandbox = false;
}

int fileops_call_lock_sandbox(struct fileops_call *call, struct error *err)
{
	call->holds_sandbox = call->holds_sandbox || job_lock_sandbox(call->job);
	return call->holds_sandbox ? 0 : error_ended(call->job->entry.name, err);
}

/* The fileops process knows only the errno of what the volume refused, so the reason is added
 * here. */
int fileops_call_finish(struct fileops_call *call, int rc, struct error *err)
{
	fileops_call_unlock_sandbox(call);
	struct job *job = call->job;
	if (rc >= 0 || !job)
		return MIN(rc, 0);
	struct volume_usage usage = volume_usage(job->files.artifacts);
	if (job_end_reason(job) != END_NONE)
		return error_ended(job->entry.name, err);
	if (rc == -ECONNRESET)
		return fileops_call_lost_error(err);
	if (rc == -EDQUOT && usage.last && usage.last < LIMIT_STORE)
		return fileops_call_quota_error(usage.last, usage.quotas, err);
	if (rc == -EDQUOT || rc == -ENOSPC)
		return volume_last_store_error(job->files.artifacts, err) ?: rc;
	return rc;
}

int fileops_call_poll(struct fileops_call *call, int fd, short events, int64_t deadline,
                      struct error *err)
{
	struct pollfd wait = { fd, events };
	int rc = call->waiter.await(call->waiter.context, &wait, 1, deadline, err);
	if (rc == 0)
		return error_msg(err, ETIMEDOUT, "the sandbox got no further with it for %s",
		                 duration_format(FILEOPS_TIMEOUT).text);
	return MIN(rc, 0);
}

int fileops_call_receive(struct fileops_call *call, json_t **out_answer, struct error *err)
{
	AUTO_JSON json_t *answer = NULL;
	int64_t now = clock_steady();
	int rc = wire_receive(&call->fileops_wire, call->holds_sandbox ? now + LOCKED_TIMEOUT : 0,
	                      &answer, NULL, err);
	while (rc == -ETIMEDOUT) {
		fileops_call_unlock_sandbox(call);
		rc = fileops_call_poll(call, call->fileops_wire.fd, POLLIN, now + FILEOPS_TIMEOUT,
		                       err);
		if (rc < 0)
			return rc;
		rc = wire_receive(&call->fileops_wire, 0, &answer, NULL, err);
	}
	rc = rc ?: message_to_error(answer, err);
	if (rc == 0 && out_answer)
		*out_answer = TAKE(answer);
	return rc;
}

/* A fileops process that has exited may have left an error to read. */
int fileops_call_request(struct fileops_call *call, json_t *request, const struct wire_fds *fds,
                         json_t **out_answer, struct error *err)
{
	int rc = wire_send(&call->fileops_wire, request, fds, err);
	return rc < 0 && rc != -ECONNRESET ? rc : fileops_call_receive(call, out_answer, err);
}

int fileops_call_pipe(int our_end, int *out_fd, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	fcntl(ends[our_end], F_SETFL, O_NONBLOCK);
	/* If this fails, the pipe stays smaller. */
	fcntl(ends[our_end], F_SETPIPE_SZ, (int)PIPE_BYTES);
	*out_fd = ends[our_end];
	return ends[!our_end];
}

static int wait_for_sandbox(struct fileops_call *call, struct error *err)
{
	struct follower *follower = NULL;
	int rc = follower_new(call->job, FOLLOW_STAGE, &follower, err);
	while (rc == 0 && follower_check(follower) == STAGE_SUBMITTED)
		rc = fileops_call_poll(call, follower_fd(follower), POLLIN, NEVER, err);
	follower_free(follower);
	return rc;
}

static void count_call(struct job *job, int step)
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

int fileops_call_begin(struct fileops_call *call, struct jobs *jobs,
                       const struct catalog_entry *entry, const char *user, struct waiter waiter,
                       struct error *err)
{
	*call = (struct fileops_call){ job_get(jobs, entry), waiter, .fileops_wire = { -1 } };
	if (!call->job)
		return error_ended(entry->name, err);
	count_call(call->job, 1);
	int rc = wait_for_sandbox(call, err) ?: fileops_call_lock_sandbox(call, err);
	if (rc < 0)
		return rc;
	rc = check_unpaused(call->job, err);
	if (rc < 0)
		return rc;
	return sandbox_start_fileops(call->job->sandbox.handle, user, &call->fileops_wire.fd, err);
}

void fileops_call_end(struct fileops_call *call)
{
	if (!call->job)
		return;
	fileops_call_unlock_sandbox(call);
	close_fd(&call->fileops_wire.fd);
	wire_free(&call->fileops_wire);
	count_call(call->job, -1);
	job_release(TAKE(call->job));
}
