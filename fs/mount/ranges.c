/* Requests about ranges of an open file. */
#include <unistd.h>

#include "fs/mount/internal.h"
#include "fs/tree/handle.h"

static void on_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t size,
                         struct fuse_file_info *info)
{
	struct handle *handle = request_handle(request, info);
	if (!handle)
		return;
	struct error err;
	int rc = handle_allocate(handle, mode, (uint64_t)offset, (uint64_t)size, &err);
	if (rc == 0)
		reply_change(&(struct change_reply){ .request = request, .id = id });
	else
		reply_status(request, rc, &err);
}

struct seek_task {
	struct work work;
	fuse_req_t request;
	fuse_ino_t id;
	struct handle *handle;
	uint64_t offset;
	bool hole;
};

static void answer_seek(const struct seek_task *seek)
{
	struct error err;
	uint64_t found;
	int rc = handle_seek(seek->handle, seek->offset, seek->hole, &found, &err);
	if (rc == 0)
		fuse_reply_lseek(seek->request, (off_t)found);
	else
		reply_status(seek->request, rc, &err);
}

/* The kernel may hold pages that were changed through a mapping, and sends LSEEK without writing
 * them back. Reporting them as a hole would make `cp` and `tar` leave them out. Dropping the file's
 * cache writes them back. */
static void seek_after_writeback(struct mount *mount, struct work *work)
{
	const struct seek_task *seek = CONTAINER_OF(work, struct seek_task, work);
	page_cache_drop(mount, seek->id & ~VIEW_BIT);
	answer_seek(seek);
}

static void on_lseek(fuse_req_t request, fuse_ino_t id, off_t offset, int whence,
                     struct fuse_file_info *info)
{
	const struct open_file *file = request_file(request, info);
	if (!file)
		return;
	struct seek_task seek = {
		.work.run = seek_after_writeback,
		.request = request,
		.id = id,
		.handle = file->handle,
		.offset = (uint64_t)offset,
		.hole = whence == SEEK_HOLE,
	};
	if (!seek.handle) /* A virtual file. On EINVAL, programs take all of it for data. */
		fuse_reply_err(request, EINVAL);
	else if (handle_may_hide_pages(seek.handle))
		work_add_request(request, QUEUE_WRITE_BACK, &seek.work, sizeof(seek));
	else
		answer_seek(&seek);
}

/* On EXDEV the kernel copies the bytes itself. */
/* NOLINTNEXTLINE(readability-function-size): libfuse chose the parameters */
static void on_copy(fuse_req_t request, fuse_ino_t from_id, off_t from_offset,
                    struct fuse_file_info *from, fuse_ino_t to_id, off_t to_offset,
                    struct fuse_file_info *to, size_t size, int flags)
{
	const struct open_file *source = request_file(request, from);
	struct handle *target = source ? request_handle(request, to) : NULL;
	if (!target)
		return;
	if (!source->handle) {
		fuse_reply_err(request, EXDEV);
		return;
	}
	struct error err;
	int rc = handle_copy(source->handle, (uint64_t)from_offset, target, (uint64_t)to_offset,
	                     size, &err);
	if (rc >= 0)
		reply_change(&(struct change_reply){
			.request = request, .id = to_id, .result = rc, .is_count = true });
	else
		reply_status(request, rc, &err);
}

void ranges_operations(struct fuse_lowlevel_ops *operations)
{
	operations->fallocate = on_fallocate;
	operations->lseek = on_lseek;
	operations->copy_file_range = on_copy;
}
