/* The thread that seals and hashes files when they fall due. It takes them in turns, a few
 * milliseconds each, so a huge file delays no other. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/tree/internal.h"

#define TICK (10 * MILLISECOND)
#define RETRY_AFTER SECOND
/* Of one volume before the next has its turn. */
#define TURN (5 * MILLISECOND)
enum {
	FILES_PER_TURN = 64
};

struct flusher {
	pthread_t thread;
	MUTEX(RANK_FLUSHER) lock; /* taken after a volume's */
	pthread_cond_t wake;
	struct list volumes; /* that have unsettled files; each holds a reference */
	bool stopping;
};

void flusher_watch(struct volume *volume)
{
	struct flusher *flusher = volume->tree->flusher;
	if (volume->is_flusher_watching)
		return;
	volume->is_flusher_watching = true;
	volume_ref(volume);
	HOLD(&flusher->lock);
	list_push(&flusher->volumes, &volume->flusher_link);
	pthread_cond_signal(&flusher->wake);
}

/* Takes references to the files that are due. */
static size_t pick_files(struct volume *volume, struct file **out_files)
{
	HOLD(&volume->lock);
	int64_t now = clock_steady();
	bool pressed = volume_has_memory_pressure(volume, false);
	size_t count = 0;
	LIST_EACH (link, &volume->unfinalized) {
		struct file *file = CONTAINER_OF(link, struct file, unfinalized_link);
		if (file->due <= now || (pressed && file->buffered > 0 && !file->failed))
			out_files[count++] = file;
		if (count == FILES_PER_TURN)
			break;
	}
	for (size_t i = 0; i < count; i++)
		out_files[i]->refs++;
	return count;
}

static void work_on(struct file *file)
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

/* Returns whether there was anything to do. */
static bool take_turn(struct flusher *flusher, struct volume *volume)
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
		work_on(files[i]);
	}

	mutex_lock(&volume->lock);
	bool again = volume->is_flusher_watching = !list_empty(&volume->unfinalized);
	if (again) {
		HOLD(&flusher->lock);
		list_push(&flusher->volumes, &volume->flusher_link);
	}
	mutex_unlock(&volume->lock);
	if (!again)
		volume_drop(&volume);
	return count > 0;
}

/* Waits until there are volumes to look at, and takes them; false when it is time to stop. */
static bool next_round(struct flusher *flusher, bool rest, struct list *out_round)
{
	HOLD(&flusher->lock);
	while (!flusher->stopping && list_empty(&flusher->volumes))
		cond_wait(&flusher->wake, &flusher->lock);
	int64_t deadline = clock_steady() + TICK;
	while (rest && !flusher->stopping &&
	       cond_wait_until(&flusher->wake, &flusher->lock, deadline))
		;
	if (!flusher->stopping)
		list_splice(out_round, &flusher->volumes);
	return !flusher->stopping;
}

static void *run(void *argument)
{
	struct flusher *flusher = argument;
	struct list round;
	list_init(&round);
	pthread_setname_np(pthread_self(), "settler");
	for (bool busy = false; next_round(flusher, !busy, &round);) {
		busy = false;
		for (struct list *link; (link = list_pop(&round));)
			busy |= take_turn(flusher, CONTAINER_OF(link, struct volume, flusher_link));
	}
	return NULL;
}

int flusher_start(struct tree *tree, struct error *err)
{
	AUTO_FREE struct flusher *flusher = calloc(1, sizeof(*flusher));
	if (!flusher)
		return error_oom(err);
	list_init(&flusher->volumes);
	int code = pthread_create(&flusher->thread, NULL, run, flusher);
	if (code)
		return error_set(err, code, "start a thread");
	tree->flusher = TAKE(flusher);
	return 0;
}

void flusher_stop(struct tree *tree)
{
	struct flusher *flusher = tree->flusher;
	mutex_lock(&flusher->lock);
	flusher->stopping = true;
	pthread_cond_signal(&flusher->wake);
	mutex_unlock(&flusher->lock);
	pthread_join(flusher->thread, NULL);
	free(TAKE(tree->flusher));
}
