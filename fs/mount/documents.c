/* job.json and artifacts.json. Even their size is known only by writing them, which may wait for a
 * commit, so a thread of their own answers for them. An open one is a copy that doesn't change. */
#include <sys/mman.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"

struct documents {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct list tasks;
	bool stopping;
};

struct task {
	struct list link;
	fuse_req_t request;
	fuse_ino_t id;
	enum document_task kind;
};

/* Closes `out`, which may be NULL if it couldn't be opened. */
static int write_document(struct mount *mount, fuse_ino_t id, FILE *out, struct error *err)
{
	if (!out)
		return error_set(err, errno, "write a job's JSON file");
	enum document which = ino_of(id) == FRAME_JOB_JSON ? DOCUMENT_JOB : DOCUMENT_ARTIFACTS;
	int rc =
		mount->config.write_document(mount->config.context, volume_of(id), which, out, err);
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

static int answer_stat(struct mount *mount, const struct task *task, struct error *err)
{
	struct fuse_entry_param entry;
	int rc = frame_entry(mount, task->id, &entry);
	if (rc < 0)
		return rc;
	cookie_io_functions_t counter = { .write = count_bytes };
	rc = write_document(mount, task->id, fopencookie(&entry.attr.st_size, "w", counter), err);
	if (rc < 0)
		return rc;
	entry.attr.st_blocks = (entry.attr.st_size + S_BLKSIZE - 1) / S_BLKSIZE;
	if (task->kind == DOCUMENT_LOOKUP)
		fuse_reply_entry(task->request, &entry);
	else
		fuse_reply_attr(task->request, &entry.attr, entry.attr_timeout);
	return 0;
}

static int answer_open(struct mount *mount, const struct task *task, struct error *err)
{
	AUTO_CLOSE int copy = memfd_create("document", MFD_CLOEXEC);
	AUTO_CLOSE int writer = copy < 0 ? -1 : fcntl(copy, F_DUPFD_CLOEXEC, 0);
	FILE *out = writer < 0 ? NULL : fdopen(writer, "w");
	if (out)
		take_fd(&writer);
	int rc = write_document(mount, task->id, out, err);
	if (rc < 0)
		return rc;

	/* Direct, because the copy needn't have the size that the kernel was last told. */
	struct fuse_file_info info = { .direct_io = true };
	struct opened *opened = opened_new(mount, &info);
	if (!opened)
		return error_oom(err);
	opened->document = take_fd(&copy);
	reply_open(task->request, &info);
	return 0;
}

static struct task *next_task(struct documents *documents)
{
	HOLD(&documents->lock);
	while (!documents->stopping && list_empty(&documents->tasks))
		pthread_cond_wait(&documents->wake, &documents->lock);
	struct list *link = list_pop(&documents->tasks);
	return link ? CONTAINER_OF(link, struct task, link) : NULL;
}

static void *run(void *argument)
{
	struct mount *mount = argument;
	pthread_setname_np(pthread_self(), "documents");
	for (struct task *task; (task = next_task(mount->documents)); free(task)) {
		struct error err;
		int rc = task->kind == DOCUMENT_OPEN ? answer_open(mount, task, &err)
		                                     : answer_stat(mount, task, &err);
		if (rc < 0)
			reply_status(task->request, rc, &err);
	}
	return NULL;
}

int documents_start(struct mount *mount, struct error *err)
{
	mount->documents = calloc(1, sizeof(*mount->documents));
	if (!mount->documents)
		return error_oom(err);
	list_init(&mount->documents->tasks);
	int code = pthread_create(&mount->documents->thread, NULL, run, mount);
	if (code == 0)
		return 0;
	free(TAKE(mount->documents));
	return error_set(err, code, "start a thread");
}

void documents_stop(struct mount *mount)
{
	struct documents *documents = mount->documents;
	if (!documents)
		return;
	pthread_mutex_lock(&documents->lock);
	documents->stopping = true;
	pthread_cond_signal(&documents->wake);
	pthread_mutex_unlock(&documents->lock);
	pthread_join(documents->thread, NULL);
	free(TAKE(mount->documents));
}

void documents_answer(fuse_req_t request, fuse_ino_t id, enum document_task kind)
{
	struct documents *documents = mount_of(request)->documents;
	struct task *task = malloc(sizeof(*task));
	if (!task) {
		fuse_reply_err(request, ENOMEM);
		return;
	}
	*task = (struct task){ .request = request, .id = id, .kind = kind };
	list_init(&task->link);
	HOLD(&documents->lock);
	list_push(&documents->tasks, &task->link);
	pthread_cond_signal(&documents->wake);
}
