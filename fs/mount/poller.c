/* Busy-polling of /dev/fuse: decides which FUSE thread reads the next request.
 *
 * Waking a thread costs more than most requests do, above all in a virtual machine. So while one
 * caller sends small requests in quick succession, one thread owns the connection and polls it
 * without sleeping. Otherwise the connection is armed in epoll, which wakes a thread for each
 * request.
 *
 * Ownership only affects speed, since any thread may read at any time. Two things must hold: a
 * connection with no owner is armed, and a timer takes the connection from an owner that stalls.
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

/* The longest gap between requests in quick succession, and so the longest poll in vain. */
#define GAP_MAX (MILLISECOND / 3)
#define TICK MILLISECOND
/* How long polling stays off after an owner has stalled. Another would stall too while the disk or
 * the processors are busy. */
#define BACKOFF (5 * MILLISECOND)
#define SMALL_BYTES (64 * KIB)

struct poller {
	int epoll, connection, stop, timer;

	MUTEX(RANK_POLLER) lock; /* Guards the fields below. */
	const void *owner;       /* The polling thread, or NULL while the connection is armed. */
	uint32_t caller;         /* The pid of the latest request that had one. */
	int64_t active_at, backoff_until;
	bool is_timer_set, has_stopped;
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

static void release_connection(struct poller *poller)
{
	poller->owner = NULL;
	watch(poller, EPOLL_CTL_MOD, poller->connection, EPOLLIN | EPOLLONESHOT);
}

static void set_timer(struct poller *poller)
{
	poller->is_timer_set = true;
	timerfd_settime(poller->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = TICK }, NULL);
}

static void check_owner(struct poller *poller)
{
	HOLD(&poller->lock);
	int64_t now = clock_steady();
	poller->is_timer_set = false;
	if (poller->owner && now - poller->active_at < TICK) {
		set_timer(poller);
	} else if (poller->owner) {
		poller->backoff_until = now + BACKOFF;
		release_connection(poller);
	}
}

bool poller_wait_turn(struct poller *poller, const void *thread)
{
	struct epoll_event event;
	while (TEMP_FAILURE_RETRY(epoll_wait(poller->epoll, &event, 1, -1)) == 1) {
		if (event.data.fd == poller->timer) {
			check_owner(poller);
			continue;
		}
		HOLD(&poller->lock);
		poller->owner = thread;
		return !poller->has_stopped;
	}
	return false;
}

static bool is_small(const struct fuse_in_header *request)
{
	switch (request->opcode) {
	case FUSE_READ:
		return ((const struct fuse_read_in *)(request + 1))->size <= SMALL_BYTES;
	case FUSE_FSYNC:
	case FUSE_FALLOCATE:
	case FUSE_LSEEK:
	case FUSE_COPY_FILE_RANGE:
		return false;
	default:
		return request->len <= SMALL_BYTES;
	}
}

/* A request that the kernel sends by itself, such as a RELEASE, has pid 0. */
void poller_note_request(struct poller *poller, const void *thread, const struct fuse_buf *request)
{
	const struct fuse_in_header *header = request->mem;
	HOLD(&poller->lock);
	if (poller->owner != thread)
		return;
	int64_t now = clock_steady();
	bool follows = now - poller->active_at < GAP_MAX &&
	               (!header->pid || header->pid == poller->caller);
	poller->caller = header->pid ?: poller->caller;
	poller->active_at = now;
	if (!follows || !is_small(header) || now < poller->backoff_until)
		release_connection(poller);
	else if (!poller->is_timer_set)
		set_timer(poller);
}

static bool is_still_owner(struct poller *poller, const void *thread, bool has_served)
{
	HOLD(&poller->lock);
	int64_t now = clock_steady();
	if (has_served && (!poller->owner || poller->owner == thread))
		poller->active_at = now;
	if (poller->owner == thread &&
	    (!poller->is_timer_set || now - poller->active_at >= GAP_MAX))
		release_connection(poller);
	return poller->owner == thread && !poller->has_stopped;
}

/* Yields between polls, since the calling process may be waiting for this very processor. */
bool poller_should_continue(struct poller *poller, const void *thread, bool has_served)
{
	if (!is_still_owner(poller, thread, has_served))
		return false;
	if (!has_served)
		sched_yield();
	return true;
}
