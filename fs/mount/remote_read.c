/* Reads that must wait for the bucket. Each gets a thread, so it holds up no other; past so many
 * they queue, and their time runs from when they came. */
#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/handle.h"

struct far_read {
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
	const struct far_read *read = CONTAINER_OF(work, struct far_read, work);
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

void remote_read_start(fuse_req_t request, struct handle *handle, uint64_t offset, size_t size)
{
	struct far_read read = {
		{ .run = answer }, request, handle, offset, size, clock_steady() + FETCH_TIMEOUT
	};
	work_add_request(request, QUEUE_REMOTE_READ, &read.work, sizeof(read));
}
