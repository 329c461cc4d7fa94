/* follower.c - an eventfd for each caller that waits for a job's stage, events or logs. */
#include "runner/job/lifecycle/follower.h"

#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "runner/job/internal.h"

struct follower {
	struct list link;
	struct job *job;
	enum follow_mode interest;
	int fd;
};

int follower_new(struct job *job, enum follow_mode interest, struct follower **out_follower,
                 struct error *err)
{
	AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		return error_set(err, errno, "follow the job");
	AUTO_FREE struct follower *follower = malloc(sizeof(*follower));
	if (!follower)
		return error_oom(err);
	int rc = job && interest == FOLLOW_EVENTS ? event_log_follow(job->event_log, fd, err) : 0;
	if (rc < 0)
		return rc;
	*follower = (struct follower){ .job = job, .interest = interest, .fd = take_fd(&fd) };
	list_init(&follower->link);
	if (job) {
		HOLD(&job->lock);
		list_push(&job->state.followers, &follower->link);
	}
	*out_follower = TAKE(follower);
	return 0;
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	struct job *job = follower->job;
	if (job && follower->interest == FOLLOW_EVENTS)
		event_log_unfollow(job->event_log, follower->fd);
	if (job) {
		HOLD(&job->lock);
		list_remove(&follower->link);
	}
	close_fd(&follower->fd);
	free(follower);
}

int follower_fd(const struct follower *follower)
{
	return follower->fd;
}

enum job_stage follower_check(struct follower *follower)
{
	struct job *job = follower->job;
	if (!job)
		return STAGE_FINISHED;
	eventfd_read(follower->fd, &(eventfd_t){ 0 });
	HOLD(&job->lock);
	if (job->state.phase == PHASE_FINISHED)
		return STAGE_FINISHED;
	return job->state.ran ? STAGE_RUNNING : STAGE_SUBMITTED;
}

void followers_wake(struct job *job, enum follow_mode changed)
{
	ASSERT_HELD(&job->lock);
	LIST_EACH (link, &job->state.followers) {
		const struct follower *follower = CONTAINER_OF(link, struct follower, link);
		if (changed == FOLLOW_STAGE || changed == follower->interest)
			eventfd_write(follower->fd, 1);
	}
}
