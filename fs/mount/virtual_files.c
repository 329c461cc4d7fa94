/* job.json and artifacts.json. Even their size is known only by writing them, which may wait for a
 * commit, so a work queue answers. Each open gets a copy that doesn't change. A request for the
 * size of events.jsonl takes the same path. */
#include <sys/mman.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"

struct virtual_file_task {
	struct work work;
	fuse_req_t request;
	fuse_ino_t id;
	enum virtual_file_op kind;
};

/* Closes `out`, which may be NULL if it couldn't be opened. */
static int write_virtual_file(struct mount *mount, fuse_ino_t id, FILE *out, struct error *err)
{
	if (!out)
		return error_set(err, errno, "write a job's JSON file");
	enum virtual_file which =
		ino_of(id) == VIRTUAL_JOB_JSON ? VIRTUAL_FILE_JOB : VIRTUAL_FILE_ARTIFACTS;
	int rc = mount->config.write_virtual_file(mount->config.context, volume_of(id), which, out,
	                                          err);
	bool failed = ferror(out);
	if ((fclose(out) != 0 || failed) && rc == 0)
		return error_set(err, EIO, "write a job's JSON file");
	return rc;
}

static ssize_t count_bytes(void *total, const char *bytes, size_t size)
{
	*(off_t *)total += (off_t)size;
	return (ssize_t)size;
}

static int answer_stat(struct mount *mount, const struct virtual_file_task *task, struct error *err)
{
	struct fuse_entry_param entry;
	int rc = virtual_node_entry(mount, task->id, &entry);
	if (rc < 0)
		return rc;
	cookie_io_functions_t counter = { .write = count_bytes };
	if (ino_of(task->id) == VIRTUAL_EVENTS)
		rc = events_file_size(mount, volume_of(task->id), &entry.attr.st_size, err);
	else
		rc = write_virtual_file(mount, task->id,
		                        fopencookie(&entry.attr.st_size, "w", counter), err);
	if (rc != 0)
		return rc;
	entry.attr.st_blocks = (entry.attr.st_size + S_BLKSIZE - 1) / S_BLKSIZE;
	if (task->kind == VIRTUAL_FILE_LOOKUP)
		fuse_reply_entry(task->request, &entry);
	else if (task->kind == VIRTUAL_FILE_STATX)
		reply_statx(task->request, &entry, virtual_node_birth_time(mount, task->id));
	else
		fuse_reply_attr(task->request, &entry.attr, entry.attr_timeout);
	return 0;
}

static int answer_open(struct mount *mount, const struct virtual_file_task *task, struct error *err)
{
	AUTO_CLOSE int copy = memfd_create("virtual-file", MFD_CLOEXEC);
	AUTO_CLOSE int writer = copy < 0 ? -1 : fcntl(copy, F_DUPFD_CLOEXEC, 0);
	FILE *out = writer < 0 ? NULL : fdopen(writer, "w");
	if (out)
		take_fd(&writer);
	int rc = write_virtual_file(mount, task->id, out, err);
	if (rc < 0)
		return rc;

	/* Direct I/O, because the copy needn't have the size that the kernel has cached. */
	struct fuse_file_info info = { .direct_io = true };
	struct open_file *file = open_file_new(mount, task->id, &info);
	if (!file)
		return error_oom(err);
	file->virtual_file_fd = take_fd(&copy);
	reply_open(task->request, &info);
	return 0;
}

static void answer(struct mount *mount, struct work *work)
{
	const struct virtual_file_task *task = CONTAINER_OF(work, struct virtual_file_task, work);
	struct error err;
	bool is_open = task->kind == VIRTUAL_FILE_OPEN;
	int rc = is_open ? answer_open(mount, task, &err) : answer_stat(mount, task, &err);
	if (rc == EVENTS_UNFINISHED)
		virtual_file_reply(task->request, task->id, task->kind);
	else if (rc < 0)
		reply_status(task->request, rc, &err);
}

void virtual_file_reply(fuse_req_t request, fuse_ino_t id, enum virtual_file_op kind)
{
	struct virtual_file_task task = { { .run = answer }, request, id, kind };
	work_add_request(request, ino_of(id) == VIRTUAL_EVENTS ? QUEUE_EVENTS : QUEUE_GENERAL,
	                 &task.work, sizeof(task));
}
