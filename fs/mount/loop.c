/* The threads that serve requests.
 *
 * libfuse's own loop won't do, because the end of a command needs a barrier: RELEASE comes after
 * close() has returned, and threads finish out of order. Here a thread holds its lock from before
 * it takes a request until it has handled it, and waits for the next without the lock. Passing
 * through each lock in turn thus waits for just the requests that were taken up before. */
#include <fcntl.h>
#include <stdatomic.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/mount/internal.h"

/* More than there are cores, as a read may wait for the disk. The kernel wakes the one that was
 * idle last, so the others cost nothing until they are needed. */
enum {
	WORKERS = 16
};

struct worker {
	struct mount *mount;
	pthread_t thread;
	FAIR_MUTEX(RANK_FUSE_THREAD) busy;
};

struct loop {
	struct poller *poller;
	atomic_flag lost;
	size_t started;
	struct worker workers[WORKERS];
};

static _Thread_local struct worker *this_worker;

/* 1 if there was a request, 0 if not, and negative once the connection has ended. */
static int serve_one(struct worker *worker, struct fuse_buf *request)
{
	struct mount *mount = worker->mount;
	HOLD_FAIR(&worker->busy);
	int size = fuse_session_receive_buf(mount->session, request);
	if (size <= 0)
		return size == -EAGAIN || size == -EINTR ? 0 : -ENOTCONN;
	poller_note_request(mount->loop->poller, worker, request);
	if (!throttle_request(mount, request))
		fuse_session_process_buf(mount->session, request);
	return 1;
}

static void *run(void *argument)
{
	struct worker *worker = this_worker = argument;
	struct mount *mount = worker->mount;
	struct loop *loop = mount->loop;
	struct fuse_buf request = { 0 };
	pthread_setname_np(pthread_self(), "fuse");
	int rc = 0;
	while (rc >= 0 && poller_wait_turn(loop->poller, worker))
		while ((rc = serve_one(worker, &request)) >= 0 &&
		       poller_should_continue(loop->poller, worker, rc > 0))
			continue;
	if (rc < 0 && !atomic_flag_test_and_set(&loop->lost))
		mount->config.on_lost(mount->config.context);
	free(request.mem);
	return NULL;
}

int loop_start(struct mount *mount, struct error *err)
{
	struct loop *loop = mount->loop = calloc(1, sizeof(*loop));
	if (!loop)
		return error_oom(err);
	int connection = fuse_session_fd(mount->session);
	if (fcntl(connection, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "prepare the FUSE connection");
	int rc = poller_new(connection, &loop->poller, err);
	for (; rc == 0 && loop->started < WORKERS; loop->started++) {
		struct worker *worker = &loop->workers[loop->started];
		worker->mount = mount;
		int code = pthread_create(&worker->thread, NULL, run, worker);
		if (code)
			return error_set(err, code, "start a thread");
	}
	return rc;
}

void loop_stop(struct mount *mount)
{
	struct loop *loop = mount->loop;
	if (!loop)
		return;
	if (loop->poller)
		poller_stop(loop->poller);
	for (size_t i = 0; i < loop->started; i++)
		pthread_join(loop->workers[i].thread, NULL);
	poller_free(loop->poller);
	free(TAKE(mount->loop));
}

void mount_quiesce(struct mount *mount)
{
	for (size_t i = 0; i < WORKERS; i++) {
		HOLD_FAIR(&mount->loop->workers[i].busy);
	}
}

/* A worker gives up its own lock meanwhile, or two could wait for each other. Its own request is
 * no RELEASE, so no barrier misses it. */
void mount_drain_requests(void)
{
	if (!this_worker)
		return;
	mutex_unlock(&this_worker->busy);
	mount_quiesce(this_worker->mount);
	fair_lock(&this_worker->busy);
}
