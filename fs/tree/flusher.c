/* The flusher: the thread that seals and hashes files when they fall due. It gives each volume a
 * turn of a few milliseconds, so a huge file delays no other. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/base/worker.h"
#include "fs/tree/internal.h"

/* How often the flusher looks for files that are due. */
#define TICK (10 * MILLISECOND)
#define RETRY_AFTER SECOND
/* How long it works on one volume before it goes on to the next. */
#define TURN (5 * MILLISECOND)
enum {
	FILES_PER_TURN = 64
};

struct flusher {
	struct worker worker;
	MUTEX(RANK_FLUSHER) lock; /* Guards `volumes`. */
	struct list volumes;      /* Volumes with unfinalized files. Each holds a reference. */
};

static void add_volume(struct flusher *flusher, struct volume *volume)
{
	HOLD(&flusher->lock);
	list_push(&flusher->volumes, &volume->flusher_link);
}

void flusher_watch(struct volume *volume)
{
	ASSERT_HELD(&volume->lock);
	struct flusher *flusher = volume->tree->flusher;
	if (volume->is_flusher_watching)
		return;
	volume->is_flusher_watching = true;
	add_volume(flusher, volume_ref(volume));
	worker_wake_at(&flusher->worker, clock_steady() + TICK);
}

/* Takes references to the files that are due, and returns their count. */
static size_t pick_files(struct volume *volume, struct file **out_files)
{
	HOLD(&volume->lock);
	int64_t now = clock_steady();
	bool has_pressure = volume_has_memory_pressure(volume, false);
	size_t count = 0;
	LIST_EACH (link, &volume->unfinalized) {
		struct file *file = CONTAINER_OF(link, struct file, unfinalized_link);
		if (file->due <= now || (has_pressure && file->buffered > 0 && !file->failed))
			out_files[count++] = file;
		if (count == FILES_PER_TURN)
			break;
	}
	for (size_t i = 0; i < count; i++)
		out_files[i]->refs++;
	return count;
}

/* Does one step, moves the file to the end of its volume's list, and drops the reference. */
static void flush_file(struct file *file)
{
	struct error err;
	int rc = file_flush_step(file, &err);
	if (rc < 0)
		log_line("seal a file: %s", err.text);
	HOLD(&file->volume->lock);
	file->failed = rc < 0;
	if (file->failed)
		file->due = clock_steady() + RETRY_AFTER;
	if (!list_empty(&file->unfinalized_link))
		list_push(&file->volume->unfinalized, &file->unfinalized_link);
	file_put(file);
}

/* Gives a volume its turn. Returns whether any of its files was due. */
static bool flush_volume(struct volume *volume)
{
	struct file *files[FILES_PER_TURN];
	size_t count = pick_files(volume, files);
	int64_t deadline = clock_steady() + TURN;
	for (size_t i = 0; i < count; i++) {
		if (i > 0 && clock_steady() > deadline) {
			file_release(files[i]);
			continue;
		}
		store_drain(volume->tree->store);
		flush_file(files[i]);
	}
	return count > 0;
}

/* Keeps a volume for the next round if it has unfinalized files. Returns whether it did. */
static bool keep_watching(struct flusher *flusher, struct volume *volume)
{
	HOLD(&volume->lock);
	volume->is_flusher_watching = !list_empty(&volume->unfinalized);
	if (volume->is_flusher_watching)
		add_volume(flusher, volume);
	return volume->is_flusher_watching;
}

static int64_t run_round(void *context)
{
	struct flusher *flusher = context;
	struct list volumes;
	list_init(&volumes);
	mutex_lock(&flusher->lock);
	list_splice(&volumes, &flusher->volumes);
	mutex_unlock(&flusher->lock);

	bool was_busy = false, has_volumes = false;
	for (struct list *link; (link = list_pop(&volumes));) {
		struct volume *volume = CONTAINER_OF(link, struct volume, flusher_link);
		was_busy |= flush_volume(volume);
		if (keep_watching(flusher, volume))
			has_volumes = true;
		else
			volume_drop(&volume);
	}
	if (was_busy)
		return 0;
	return has_volumes ? clock_steady() + TICK : NEVER;
}

int flusher_start(struct tree *tree, struct error *err)
{
	AUTO_FREE struct flusher *flusher = calloc(1, sizeof(*flusher));
	if (!flusher)
		return error_oom(err);
	list_init(&flusher->volumes);
	int rc = worker_start(&flusher->worker, "flusher", run_round, flusher, err);
	if (rc == 0)
		tree->flusher = TAKE(flusher);
	return rc;
}

void flusher_stop(struct tree *tree)
{
	worker_stop(&tree->flusher->worker);
	free(TAKE(tree->flusher));
}
