/* The threads that serve requests.
 *
 * libfuse's own loop won't do, because the end of a command needs a barrier: RELEASE comes after
 * close() has returned, and threads finish out of order. Here a thread holds its lock from before
 * it takes a request until it has handled it, and waits for the next without the lock. Passing
 * through each lock in turn thus waits for just the requests that were taken up before. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"

/* More than there are cores, as a read may wait for the disk. The kernel wakes the first that is
 * idle, so the others cost nothing until they are needed. */
enum {
	WORKERS = 16
};

struct worker {
	struct mount *mount;
	pthread_t thread;
	int epoll_fd;
	struct fair_lock busy;
};

struct loop {
	int stop_fd;
	atomic_flag lost;
	size_t started;
	struct worker workers[WORKERS];
};

static _Thread_local struct worker *this_worker;

/* False once the connection has ended. */
static bool serve_one(struct worker *worker, struct fuse_buf *request)
{
	struct fuse_session *session = worker->mount->session;
	HOLD_FAIR(&worker->busy);
	int size = fuse_session_receive_buf(session, request);
	if (size > 0 && !backlog_hold(worker->mount, request))
		fuse_session_process_buf(session, request);
	return size > 0 || size == -EAGAIN || size == -EINTR;
}

static bool await_request(struct worker *worker)
{
	struct epoll_event events[2];
	int count = (int)TEMP_FAILURE_RETRY(epoll_wait(worker->epoll_fd, events, 2, -1));
	return count == 1 && events[0].data.fd != worker->mount->loop->stop_fd;
}

static void *run(void *argument)
{
	struct worker *worker = this_worker = argument;
	struct mount *mount = worker->mount;
	struct fuse_buf request = { 0 };
	pthread_setname_np(pthread_self(), "fuse");
	while (await_request(worker)) {
		if (serve_one(worker, &request))
			continue;
		if (!atomic_flag_test_and_set(&mount->loop->lost))
			mount->config.on_lost(mount->config.context);
		break;
	}
	free(request.mem);
	return NULL;
}

static int watch(int epoll_fd, int fd, unsigned events)
{
	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd,
	                 &(struct epoll_event){ events, { .fd = fd } });
}

static int start_worker(struct mount *mount, struct worker *worker, struct error *err)
{
	AUTO_CLOSE int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0 || watch(epoll_fd, mount->loop->stop_fd, EPOLLIN) < 0 ||
	    watch(epoll_fd, fuse_session_fd(mount->session), EPOLLIN | EPOLLEXCLUSIVE) < 0)
		return error_set(err, errno, "watch the FUSE connection");
	worker->mount = mount;
	worker->epoll_fd = epoll_fd;
	int code = pthread_create(&worker->thread, NULL, run, worker);
	if (code)
		return error_set(err, code, "start a thread");
	take_fd(&epoll_fd);
	return 0;
}

int loop_start(struct mount *mount, struct error *err)
{
	struct loop *loop = mount->loop = calloc(1, sizeof(*loop));
	if (!loop)
		return error_oom(err);
	loop->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (loop->stop_fd < 0 || fcntl(fuse_session_fd(mount->session), F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "prepare the FUSE connection");
	for (; loop->started < WORKERS; loop->started++) {
		int rc = start_worker(mount, &loop->workers[loop->started], err);
		if (rc < 0)
			return rc;
	}
	return 0;
}

void loop_stop(struct mount *mount)
{
	struct loop *loop = mount->loop;
	if (!loop)
		return;
	eventfd_write(loop->stop_fd, 1);
	for (size_t i = 0; i < loop->started; i++) {
		pthread_join(loop->workers[i].thread, NULL);
		close_fd(&loop->workers[i].epoll_fd);
	}
	close_fd(&loop->stop_fd);
	free(TAKE(mount->loop));
}

void mount_quiesce(struct mount *mount)
{
	for (size_t i = 0; i < WORKERS; i++)
		pthread_mutex_unlock(fair_lock_enter(&mount->loop->workers[i].busy));
}

/* A worker gives up its own lock meanwhile, or two could wait for each other. Its own request is
 * no RELEASE, so no barrier misses it. */
void mount_catch_up(void)
{
	if (!this_worker)
		return;
	pthread_mutex_unlock(&this_worker->busy.mutex);
	mount_quiesce(this_worker->mount);
	fair_lock_enter(&this_worker->busy);
}
