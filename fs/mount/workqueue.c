/* Queues for the requests that can't be answered without waiting, so that the FUSE threads never
 * wait. A queue keeps one thread, and starts more, up to its limit, while it has work for them. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/mount/internal.h"

static const struct {
	const char *name;
	size_t threads_max;
} kinds[QUEUES] = {
	[QUEUE_WRITE_BACK] = { "write-back", 64 },   [QUEUE_INVALIDATE] = { "invalidate", 16 },
	[QUEUE_GENERAL] = { "requests", 1 },         [QUEUE_EVENTS] = { "events", 1 },
	[QUEUE_REMOTE_READ] = { "remote-read", 64 }, [QUEUE_UNPIN] = { "unpin", 1 },
};

/* Waits for work that is due. Returns NULL if the calling thread is to exit. */
static struct work *next_work(struct workqueue *queue, bool has_worked)
{
	HOLD(&queue->lock);
	queue->busy -= has_worked;
	while (!list_empty(&queue->items) || (queue->threads == 1 && !queue->stopping)) {
		int64_t due = NEVER;
		if (!list_empty(&queue->items))
			due = CONTAINER_OF(queue->items.next, struct work, link)->due;
		if (queue->stopping || due <= clock_steady()) {
			queue->waiting--;
			queue->busy++;
			return CONTAINER_OF(list_pop(&queue->items), struct work, link);
		}
		cond_wait_until(&queue->changed, &queue->lock, due);
	}
	queue->threads--;
	pthread_cond_broadcast(&queue->changed);
	return NULL;
}

static void *run_queue(void *argument)
{
	struct workqueue *queue = argument;
	pthread_setname_np(pthread_self(), kinds[queue - queue->mount->queues].name);
	for (struct work *work = next_work(queue, false); work; work = next_work(queue, true)) {
		work->run(queue->mount, work);
		free(work);
	}
	return NULL;
}

/* Returns a positive errno, or 0. */
static int add_thread(struct workqueue *queue)
{
	ASSERT_HELD(&queue->lock);
	pthread_t thread;
	int code = pthread_create(&thread, NULL, run_queue, queue);
	if (code == 0) {
		pthread_detach(thread);
		queue->threads++;
	}
	return code;
}

int workqueues_start(struct mount *mount, struct error *err)
{
	for (struct workqueue *queue = mount->queues; queue < mount->queues + QUEUES; queue++) {
		HOLD(&queue->lock);
		queue->mount = mount;
		list_init(&queue->items);
		int code = add_thread(queue);
		if (code)
			return error_set(err, code, "start a thread");
	}
	return 0;
}

void workqueues_stop(struct mount *mount)
{
	for (struct workqueue *queue = mount->queues; queue < mount->queues + QUEUES; queue++) {
		HOLD(&queue->lock);
		queue->stopping = true;
		pthread_cond_broadcast(&queue->changed);
		while (queue->threads > 0)
			cond_wait(&queue->changed, &queue->lock);
	}
}

bool work_add(struct mount *mount, enum queue_kind kind, struct work *work)
{
	struct workqueue *queue = &mount->queues[kind];
	HOLD(&queue->lock);
	if (queue->stopping)
		return false;
	list_init(&work->link);
	list_push(&queue->items, &work->link);
	/* If no further thread can be started, the work waits for an existing one. */
	if (++queue->waiting + queue->busy > queue->threads &&
	    queue->threads < kinds[kind].threads_max)
		add_thread(queue);
	pthread_cond_signal(&queue->changed);
	return true;
}

int work_add_copy(struct mount *mount, enum queue_kind kind, const struct work *work, size_t size)
{
	struct work *copy = malloc(size);
	if (!copy)
		return -ENOMEM;
	if (work_add(mount, kind, memcpy(copy, work, size)))
		return 0;
	free(copy);
	return -ENOTCONN;
}

void work_add_request(fuse_req_t request, enum queue_kind kind, const struct work *work,
                      size_t size)
{
	int rc = work_add_copy(mount_of(request), kind, work, size);
	if (rc < 0)
		reply_status(request, rc, NULL);
}
