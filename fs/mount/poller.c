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
#include "fs/base/lock.h"
#include "fs/mount/internal.h"

/* The longest gap in a succession, and so the longest that a keeper looks in vain. */
#define GAP_MAX (MILLISECOND / 3)
#define TICK MILLISECOND
/* After a keeper was held up, as it will be again while the disk or the processors are busy. */
#define REST (5 * MILLISECOND)
#define BRIEF_BYTES (64 * KIB)

struct poller {
	int epoll, connection, stop, timer;

	MUTEX(RANK_POLLER) lock; /* for all below */
	const void *keeper;      /* NULL while the connection is armed */
	uint32_t caller;
	int64_t active_at, rests_until;
	bool ticks, has_stopped;
};

static int watch(struct poller *poller, int operation, int fd, unsigned events)
{
	return epoll_ctl(poller->epoll, operation, fd,
	                 &(struct epoll_event){ events, { .fd = fd } });
}

int poller_new(int connection, struct poller **out_poller, struct error *err)
{
	struct poller *poller = malloc(sizeof(*poller));
	if (!poller)
		return error_oom(err);
	*poller = (struct poller){
		.epoll = epoll_create1(EPOLL_CLOEXEC),
		.connection = connection,
		.stop = eventfd(0, EFD_CLOEXEC),
		.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
	};
	if (watch(poller, EPOLL_CTL_ADD, poller->stop, EPOLLIN) < 0 ||
	    watch(poller, EPOLL_CTL_ADD, poller->timer, EPOLLIN | EPOLLET) < 0 ||
	    watch(poller, EPOLL_CTL_ADD, connection, EPOLLIN | EPOLLONESHOT) < 0) {
		int rc = error_set(err, errno, "watch the FUSE connection");
		poller_free(poller);
		return rc;
	}
	*out_poller = poller;
	return 0;
}

void poller_free(struct poller *poller)
{
	if (!poller)
		return;
	close_fd(&poller->epoll);
	close_fd(&poller->stop);
	close_fd(&poller->timer);
	free(poller);
}

void poller_stop(struct poller *poller)
{
	HOLD(&poller->lock);
	poller->has_stopped = true;
	eventfd_write(poller->stop, 1);
}

static void give_up(struct poller *poller)
{
	poller->keeper = NULL;
	watch(poller, EPOLL_CTL_MOD, poller->connection, EPOLLIN | EPOLLONESHOT);
}

static void wind_timer(struct poller *poller)
{
	poller->ticks = true;
	timerfd_settime(poller->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = TICK }, NULL);
}

static void check_on_keeper(struct poller *poller)
{
	HOLD(&poller->lock);
	int64_t now = clock_steady();
	poller->ticks = false;
	if (poller->keeper && now - poller->active_at < TICK) {
		wind_timer(poller);
	} else if (poller->keeper) {
		poller->rests_until = now + REST;
		give_up(poller);
	}
}

bool poller_wait_turn(struct poller *poller, const void *worker)
{
	struct epoll_event event;
	while (TEMP_FAILURE_RETRY(epoll_wait(poller->epoll, &event, 1, -1)) == 1) {
		if (event.data.fd == poller->timer) {
			check_on_keeper(poller);
			continue;
		}
		HOLD(&poller->lock);
		poller->keeper = worker;
		return !poller->has_stopped;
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
void poller_note_request(struct poller *poller, const void *worker, const struct fuse_buf *request)
{
	const struct fuse_in_header *header = request->mem;
	HOLD(&poller->lock);
	if (poller->keeper != worker)
		return;
	int64_t now = clock_steady();
	bool follows = now - poller->active_at < GAP_MAX &&
	               (!header->pid || header->pid == poller->caller);
	poller->caller = header->pid ?: poller->caller;
	poller->active_at = now;
	if (!follows || !is_brief(header) || now < poller->rests_until)
		give_up(poller);
	else if (!poller->ticks)
		wind_timer(poller);
}

static bool still_keeps(struct poller *poller, const void *worker, bool has_served)
{
	HOLD(&poller->lock);
	int64_t now = clock_steady();
	if (has_served && (!poller->keeper || poller->keeper == worker))
		poller->active_at = now;
	if (poller->keeper == worker && (!poller->ticks || now - poller->active_at >= GAP_MAX))
		give_up(poller);
	return poller->keeper == worker && !poller->has_stopped;
}

/* The caller may be waiting for this very processor. */
bool poller_should_continue(struct poller *poller, const void *worker, bool has_served)
{
	if (!still_keeps(poller, worker, has_served))
		return false;
	if (!has_served)
		sched_yield();
	return true;
}
