/* How a job's threads share its sandbox. Each holds it for one exchange with init, and none but the
 * job's own gets it once the job is ending, so that a cancel waits for one exchange at most. */
#include <sys/eventfd.h>

#include "fs/base/clock.h"
#include "fs/tree/writers.h"
#include "runner/job/internal.h"

/* An init that can't answer in this time is starved, and mustn't put off a kill. */
#define BARRIER_TIMEOUT (400 * MILLISECOND)

struct sandbox *job_lock_sandbox(struct job *job)
{
	mutex_lock(&job->sandbox.lock);
	if (job_end_reason(job) == END_NONE)
		return job->sandbox.handle;
	mutex_unlock(&job->sandbox.lock);
	return NULL;
}

/* The exchange may have read of a command's exit, which poll() then no longer shows. */
void job_unlock_sandbox(struct job *job)
{
	mutex_unlock(&job->sandbox.lock);
	eventfd_write(job->state.wake_fd, 1);
}

/* Waits until we have heard of every file that was closed before now, and says whether we have. A
 * RELEASE is queued only once that file's reads ahead are answered, hence the second round. */
bool job_barrier(struct job *job)
{
	int64_t deadline = clock_steady() + BARRIER_TIMEOUT;
	bool heard = true;
	for (int round = 0; round < 2 && volume_has_writers(job->files.artifacts); round++) {
		heard &= sandbox_ping_mount(job->sandbox.handle, deadline);
		mount_quiesce(job->jobs->mount);
	}
	return heard;
}
