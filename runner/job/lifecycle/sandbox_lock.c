/* sandbox_lock.c - how threads share a job's sandbox. Each locks it for one exchange with init.
 * Once the job is ending only the job's own thread gets the lock, so a cancel waits for one
 * exchange at most. */
#include <sys/eventfd.h>

#include "fs/base/clock.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

/* An init that can't answer in this time is starved, and mustn't delay a kill. */
#define BARRIER_TIMEOUT (400 * MILLISECOND)

struct sandbox *job_lock_sandbox(struct job *job)
{
	mutex_lock(&job->sandbox.lock);
	if (job->sandbox.handle && job_end_reason(job) == END_NONE)
		return job->sandbox.handle;
	mutex_unlock(&job->sandbox.lock);
	return NULL;
}

/* The exchange may have read a command's exit from the socket, where poll() then can't see it, so
 * this wakes the job's thread. */
void job_unlock_sandbox(struct job *job)
{
	mutex_unlock(&job->sandbox.lock);
	eventfd_write(job->state.wake_fd, 1);
}

/* Waits until the mount has processed the RELEASE of every file that was closed before this call,
 * and returns false if it couldn't. The kernel queues a RELEASE only once that file's readahead is
 * answered, hence the second round. */
bool job_wait_for_releases(struct job *job)
{
	ASSERT_HELD(&job->sandbox.lock);
	int64_t deadline = clock_steady() + BARRIER_TIMEOUT;
	bool answered = true;
	for (int round = 0; round < 2 && volume_has_writers(job->files.artifacts); round++) {
		answered &= sandbox_ping_mount(job->sandbox.handle, deadline);
		mount_quiesce(job->jobs->mount);
	}
	return answered;
}
