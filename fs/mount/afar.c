/* Reads that must wait for the bucket. Each gets a thread, so it holds up no other; past so many
 * they queue, and their time runs from when they came. */
#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/handle.h"

enum {
	THREADS_MAX = 64
};

struct far_read {
	struct list link;
	fuse_req_t request;
	struct handle *handle;
	uint64_t offset;
	size_t size;
	int64_t deadline;
};

/* The kernel releases no file while a read of it is unanswered. */
static void answer(const struct far_read *read)
{
	struct error err;
	AUTO_FREE char *bytes = malloc(read->size);
	int rc = bytes ? handle_read_until(read->handle, read->offset, bytes, read->size,
	                                   read->deadline, &err)
	               : error_oom(&err);
	if (rc >= 0)
		fuse_reply_buf(read->request, bytes, (size_t)rc);
	else
		reply_status(read->request, rc == -ENOMEM ? rc : -EIO, &err);
}

static struct far_read *next_read(struct mount *mount)
{
	HOLD(&mount->lock);
	struct list *link = list_pop(&mount->far_reads);
	mount->far_threads -= !link;
	return link ? CONTAINER_OF(link, struct far_read, link) : NULL;
}

static void serve(struct mount *mount)
{
	for (struct far_read *read; (read = next_read(mount)); free(read))
		answer(read);
	mount_end_deferral(mount);
}

static void *run(void *mount)
{
	pthread_setname_np(pthread_self(), "afar");
	serve(mount);
	return NULL;
}

/* Returns whether it needs a thread. */
static bool enqueue(struct mount *mount, struct far_read *read)
{
	HOLD(&mount->lock);
	list_init(&read->link);
	list_push(&mount->far_reads, &read->link);
	return mount->far_threads < THREADS_MAX && ++mount->far_threads;
}

void afar_read(fuse_req_t request, struct handle *handle, uint64_t offset, size_t size)
{
	struct mount *mount = mount_of(request);
	struct far_read *read = malloc(sizeof(*read));
	if (!read) {
		fuse_reply_err(request, ENOMEM);
		return;
	}
	*read = (struct far_read){
		.request = request, handle, offset, size, clock_steady() + HAUL_PATIENCE
	};
	if (!enqueue(mount, read))
		return;
	pthread_t thread;
	mount_begin_deferral(mount);
	if (pthread_create(&thread, NULL, run, mount) == 0)
		pthread_detach(thread);
	else
		serve(mount);
}
