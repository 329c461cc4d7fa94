/* The FUSE threads, which read and serve requests.
 *
 * libfuse's own loop won't do, because the end of a command needs a barrier: RELEASE comes after
 * close() has returned, and threads finish out of order. Here a thread holds its `busy` lock from
 * before it reads a request until it has handled it, and waits for the next without the lock. So
 * taking each lock in turn waits for exactly the requests that were read before.
 */
#include <fcntl.h>
#include <stdatomic.h>

#include "fs/base/cleanup.h"
#include "fs/base/lock.h"
#include "fs/mount/internal.h"

/* More threads than cores, since a read may wait for the disk. The kernel wakes the thread that
 * became idle last, so the others cost nothing until they are needed. */
enum {
	THREADS = 16
};

struct fuse_thread {
	struct mount *mount;
	pthread_t id;
	FAIR_MUTEX(RANK_FUSE_THREAD) busy;
};

struct fuse_loop {
	struct poller *poller;
	atomic_flag is_lost;
	size_t started;
	struct fuse_thread threads[THREADS];
};

static _Thread_local struct fuse_thread *this_thread;

/* Returns 1 if there was a request, 0 if not, and a negative errno once the connection has
 * ended. */
static int serve_one(struct fuse_thread *thread, struct fuse_buf *request)
{
	struct mount *mount = thread->mount;
	HOLD_FAIR(&thread->busy);
	int size = fuse_session_receive_buf(mount->session, request);
	if (size <= 0)
		return size == -EAGAIN || size == -EINTR ? 0 : -ENOTCONN;
	poller_note_request(mount->loop->poller, thread, request);
	rewrite_request(request);
	if (serves_layers(mount) || !throttle_request(mount, request))
		fuse_session_process_buf(mount->session, request);
	return 1;
}

static void *serve_requests(void *argument)
{
	struct fuse_thread *thread = this_thread = argument;
	struct mount *mount = thread->mount;
	struct fuse_loop *loop = mount->loop;
	struct fuse_buf request = { 0 };
	pthread_setname_np(pthread_self(), "fuse");
	int rc = 0;
	while (rc >= 0 && poller_wait_turn(loop->poller, thread))
		while ((rc = serve_one(thread, &request)) >= 0 &&
		       poller_should_continue(loop->poller, thread, rc > 0))
			continue;
	if (rc < 0 && !atomic_flag_test_and_set(&loop->is_lost))
		mount->config.on_lost(mount->config.context);
	free(request.mem);
	return NULL;
}

int loop_start(struct mount *mount, struct error *err)
{
	struct fuse_loop *loop = mount->loop = calloc(1, sizeof(*loop));
	if (!loop)
		return error_oom(err);
	int connection = fuse_session_fd(mount->session);
	if (fcntl(connection, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, errno, "prepare the FUSE connection");
	int rc = poller_new(connection, &loop->poller, err);
	for (; rc == 0 && loop->started < THREADS; loop->started++) {
		struct fuse_thread *thread = &loop->threads[loop->started];
		thread->mount = mount;
		int code = pthread_create(&thread->id, NULL, serve_requests, thread);
		if (code)
			return error_set(err, code, "start a thread");
	}
	return rc;
}

void loop_stop(struct mount *mount)
{
	struct fuse_loop *loop = mount->loop;
	if (!loop)
		return;
	if (loop->poller)
		poller_stop(loop->poller);
	for (size_t i = 0; i < loop->started; i++)
		pthread_join(loop->threads[i].id, NULL);
	poller_free(loop->poller);
	free(TAKE(mount->loop));
}

void mount_quiesce(struct mount *mount)
{
	for (size_t i = 0; i < THREADS; i++) {
		HOLD_FAIR(&mount->loop->threads[i].busy);
	}
}

/* The thread releases its own lock meanwhile, or two threads could wait for each other. Its own
 * request is never a RELEASE, so no barrier misses one. */
void mount_drain_requests(void)
{
	if (!this_thread)
		return;
	mutex_unlock(&this_thread->busy);
	mount_quiesce(this_thread->mount);
	fair_lock(&this_thread->busy);
}
