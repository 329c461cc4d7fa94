/* Reads that must wait for the bucket. Each gets a thread, so it delays no other. Past the queue's
 * limit of threads they wait in line, and their timeout still runs from their arrival. */
#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/handle.h"

struct remote_read {
	struct work work;
	fuse_req_t request;
	struct handle *handle;
	uint64_t offset;
	size_t size;
	int64_t deadline;
};

/* The kernel releases no file while a read of it is unanswered. */
static void answer(struct mount *mount, struct work *work)
{
	const struct remote_read *read = CONTAINER_OF(work, struct remote_read, work);
	struct error err;
	AUTO_FREE char *bytes = malloc(read->size);
	if (!bytes) {
		fuse_reply_err(read->request, ENOMEM);
		return;
	}
	int rc = handle_read_until(read->handle, read->offset, bytes, read->size, read->deadline,
	                           &err);
	if (rc >= 0)
		fuse_reply_buf(read->request, bytes, (size_t)rc);
	else
		reply_status(read->request, rc == -ENOMEM ? rc : -EIO, &err);
}

void remote_read_start(fuse_req_t request, struct handle *handle, uint64_t offset, size_t size)
{
	struct remote_read read = {
		{ .run = answer }, request, handle, offset, size, clock_steady() + FETCH_TIMEOUT
	};
	work_add_request(request, QUEUE_REMOTE_READ, &read.work, sizeof(read));
}
