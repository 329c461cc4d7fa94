/* Which of the workers watches the connection.
 *
 * To wake a thread costs more than most requests do, above all in a virtual machine. So while one
 * caller sends brief requests in quick succession, one worker keeps the connection to itself and
 * looks for the next without sleeping. Otherwise the kernel wakes a worker for each.
 *
 * That is only a matter of speed, since any worker may read at any time. What must hold is that a
 * connection which nobody keeps is armed, and that a keeper who is held up loses it to the timer.
 */
#include <linux/fuse.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/mount/internal.h"

/* The longest gap in a succession, and so the longest that a keeper looks in vain. */
#define GAP_MAX (MILLISECOND / 3)
#define TICK MILLISECOND
/* After a keeper was held up, as it will be again while the disk or the processors are busy. */
#define REST (5 * MILLISECOND)
#define BRIEF_BYTES (64 * KIB)

struct vigil {
	int epoll, connection, stop, timer;

	pthread_mutex_t lock; /* for all below */
	const void *keeper;   /* NULL while the connection is armed */
	uint32_t caller;
	int64_t active_at, rests_until;
	bool ticks, has_stopped;
};

static int watch(struct vigil *vigil, int operation, int fd, unsigned events)
{
	return epoll_ctl(vigil->epoll, operation, fd,
	                 &(struct epoll_event){ events, { .fd = fd } });
}

int vigil_new(int connection, struct vigil **out_vigil, struct error *err)
{
	struct vigil *vigil = malloc(sizeof(*vigil));
	if (!vigil)
		return error_oom(err);
	*vigil = (struct vigil){
		.epoll = epoll_create1(EPOLL_CLOEXEC),
		.connection = connection,
		.stop = eventfd(0, EFD_CLOEXEC),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
	};
	if (watch(vigil, EPOLL_CTL_ADD, vigil->stop, EPOLLIN) < 0 ||
	    watch(vigil, EPOLL_CTL_ADD, vigil->timer, EPOLLIN | EPOLLET) < 0 ||
	    watch(vigil, EPOLL_CTL_ADD, connection, EPOLLIN | EPOLLONESHOT) < 0) {
		int rc = error_set(err, errno, "watch the FUSE connection");
		vigil_free(vigil);
		return rc;
	}
	*out_vigil = vigil;
	return 0;
}

void vigil_free(struct vigil *vigil)
{
	if (!vigil)
		return;
	close_fd(&vigil->epoll);
	close_fd(&vigil->stop);
	close_fd(&vigil->timer);
	free(vigil);
}

void vigil_stop(struct vigil *vigil)
{
	HOLD(&vigil->lock);
	vigil->has_stopped = true;
	eventfd_write(vigil->stop, 1);
}

static void give_up(struct vigil *vigil)
{
	vigil->keeper = NULL;
	watch(vigil, EPOLL_CTL_MOD, vigil->connection, EPOLLIN | EPOLLONESHOT);
}

static void wind_timer(struct vigil *vigil)
{
	vigil->ticks = true;
	timerfd_settime(vigil->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = TICK }, NULL);
}

static void check_on_keeper(struct vigil *vigil)
{
	HOLD(&vigil->lock);
	int64_t now = clock_steady();
	vigil->ticks = false;
	if (vigil->keeper && now - vigil->active_at < TICK) {
		wind_timer(vigil);
	} else if (vigil->keeper) {
		vigil->rests_until = now + REST;
		give_up(vigil);
	}
}

bool vigil_await(struct vigil *vigil, const void *worker)
{
	struct epoll_event event;
	while (TEMP_FAILURE_RETRY(epoll_wait(vigil->epoll, &event, 1, -1)) == 1) {
		if (event.data.fd == vigil->timer) {
			check_on_keeper(vigil);
			continue;
		}
		HOLD(&vigil->lock);
		vigil->keeper = worker;
		return !vigil->has_stopped;
	}
	return false;
}

static bool is_brief(const struct fuse_in_header *request)
{
	switch (request->opcode) {
	case FUSE_READ:
		return ((const struct fuse_read_in *)(request + 1))->size <= BRIEF_BYTES;
	case FUSE_FSYNC:
	case FUSE_FALLOCATE:
	case FUSE_LSEEK:
	case FUSE_COPY_FILE_RANGE:
		return false;
	default:
		return request->len <= BRIEF_BYTES;
	}
}

/* What the kernel sends of itself, such as a RELEASE, has no caller. */
void vigil_note_request(struct vigil *vigil, const void *worker, const struct fuse_buf *request)
{
	const struct fuse_in_header *header = request->mem;
	HOLD(&vigil->lock);
	if (vigil->keeper != worker)
		return;
	int64_t now = clock_steady();
	bool follows =
		now - vigil->active_at < GAP_MAX && (!header->pid || header->pid == vigil->caller);
	vigil->caller = header->pid ?: vigil->caller;
	vigil->active_at = now;
	if (!follows || !is_brief(header) || now < vigil->rests_until)
		give_up(vigil);
	else if (!vigil->ticks)
		wind_timer(vigil);
}

static bool still_keeps(struct vigil *vigil, const void *worker, bool has_served)
{
	HOLD(&vigil->lock);
	int64_t now = clock_steady();
	if (has_served && (!vigil->keeper || vigil->keeper == worker))
		vigil->active_at = now;
	if (vigil->keeper == worker && (!vigil->ticks || now - vigil->active_at >= GAP_MAX))
		give_up(vigil);
	return vigil->keeper == worker && !vigil->has_stopped;
}

/* The caller may be waiting for this very processor. */
bool vigil_goes_on(struct vigil *vigil, const void *worker, bool has_served)
{
	if (!still_keeps(vigil, worker, has_served))
		return false;
	if (!has_served)
		sched_yield();
	return true;
}
