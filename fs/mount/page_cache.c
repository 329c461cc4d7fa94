/* Keeps the kernel's page cache and the tree in step, in two cases where requests alone don't:
 *
 * - Pages that were changed through a shared mapping reach the tree only on write-back.
 * - A file's node in the view has a cache of its own, which a change of the file doesn't reach.
 *
 * Making the kernel drop a node's pages serves both, since it first writes the dirty ones. That
 * call waits for READ and WRITE requests, so no FUSE thread may make it.
 */
#include <semaphore.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/tree/writers.h"

void page_cache_drop(struct mount *mount, fuse_ino_t id)
{
	fuse_lowlevel_notify_inval_inode(mount->session, id, 0, 0);
}

bool page_cache_may_be_dirty(struct mount *mount, fuse_ino_t id)
{
	HOLD(&mount->lock);
	LIST_EACH (link, &mount->open_files.mappable)
		if (CONTAINER_OF(link, struct open_file, mappable_link)->id == id)
			return true;
	return false;
}

static int compare_ids(const void *one, const void *other)
{
	fuse_ino_t first = *(const fuse_ino_t *)one, second = *(const fuse_ino_t *)other;
	return (first > second) - (first < second);
}

/* Appends a node id for each read-write open of one file, or of ALL_FILES of the volume. */
static void find_mappable(struct mount *mount, int64_t volume, uint64_t ino, struct buffer *out_ids)
{
	HOLD(&mount->lock);
	LIST_EACH (link, &mount->open_files.mappable) {
		fuse_ino_t id = CONTAINER_OF(link, struct open_file, mappable_link)->id;
		if (volume_of(id) == volume && (ino == ALL_FILES || ino_of(id) == ino))
			buffer_append(out_ids, &id, sizeof(id));
	}
}

struct write_back {
	struct work work;
	const struct buffer *ids; /* Sorted node ids. */
	sem_t *done;
};

static void write_back_files(struct mount *mount, struct work *work)
{
	const struct write_back *task = CONTAINER_OF(work, struct write_back, work);
	fuse_ino_t last = 0;
	BUFFER_EACH (fuse_ino_t, id, task->ids) {
		if (*id != last)
			page_cache_drop(mount, *id);
		last = *id;
	}
	sem_post(task->done);
}

/* The write-back runs on a work queue. It needs the FUSE threads, and mount_stop() keeps those
 * until the queues are empty. */
int mount_write_back(struct mount *mount, struct volume *volume, uint64_t ino, struct error *err)
{
	AUTO_BUFFER struct buffer ids = { 0 };
	if (volume_has_writers(volume))
		find_mappable(mount, volume_id(volume), ino, &ids);
	if (ids.failed || ids.size == 0)
		return ids.failed ? error_oom(err) : 0;
	BUFFER_SORT(&ids, fuse_ino_t, compare_ids);

	sem_t done;
	sem_init(&done, 0, 0);
	struct write_back task = { { .run = write_back_files }, &ids, &done };
	int rc = work_add_copy(mount, QUEUE_WRITE_BACK, &task.work, sizeof(task));
	if (rc == 0)
		TEMP_FAILURE_RETRY(sem_wait(&done));
	sem_destroy(&done);
	return rc < 0 ? error_set(err, -rc, "write back mapped pages") : 0;
}

static bool is_open_in_view(struct mount *mount, fuse_ino_t id)
{
	HOLD(&mount->lock);
	return map_find(&mount->open_files.in_view, id | VIEW_BIT);
}

static void send_change(const struct change_reply *reply)
{
	if (reply->result >= 0 && reply->entry.ino)
		fuse_reply_attr(reply->request, &reply->entry.attr, reply->entry.attr_timeout);
	else if (reply->result >= 0 && reply->is_count)
		fuse_reply_write(reply->request, (size_t)reply->result);
	else
		reply_status(reply->request, reply->result, NULL);
}

static void invalidate_and_send(struct mount *mount, struct work *work)
{
	const struct change_reply *reply = CONTAINER_OF(work, struct change_reply, work);
	page_cache_drop(mount, reply->id | VIEW_BIT);
	send_change(reply);
}

/* A reader who opens the file after this check starts with an empty cache. */
void reply_change(struct change_reply *reply)
{
	struct mount *mount = mount_of(reply->request);
	reply->work.run = invalidate_and_send;
	if (reply->result < 0 || !is_open_in_view(mount, reply->id) ||
	    work_add_copy(mount, QUEUE_INVALIDATE, &reply->work, sizeof(*reply)) < 0)
		send_change(reply);
}
