/* The thread that seals and hashes files when they fall due. It takes them in turns, a few
 * milliseconds each, so a huge file delays no other. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/tree/internal.h"

#define TICK (10 * MILLISECOND)
#define RETRY_AFTER SECOND
/* Of one volume before the next has its turn. */
#define TURN (5 * MILLISECOND)
enum {
	FILES_PER_TURN = 64
};

struct settler {
	pthread_t thread;
	pthread_mutex_t lock; /* taken after a volume's */
	pthread_cond_t wake;
	struct list volumes; /* that have unsettled files; each holds a reference */
	bool stopping;
};

void settler_watch(struct volume *volume)
{
	struct settler *settler = volume->tree->settler;
	if (volume->settler_knows)
		return;
	volume->settler_knows = true;
	volume_ref(volume);
	HOLD(&settler->lock);
	list_push(&settler->volumes, &volume->settler_link);
	pthread_cond_signal(&settler->wake);
}

/* Takes references to the files that are due. */
static size_t pick_files(struct volume *volume, struct file **out_files)
{
	HOLD(&volume->lock);
	int64_t now = clock_steady();
	bool pressed = volume_is_pressed(volume, false);
	size_t count = 0;
	LIST_EACH (link, &volume->unsettled) {
		struct file *file = CONTAINER_OF(link, struct file, unsettled_link);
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
	int rc = file_advance(file, &err);
	if (rc < 0)
		log_line("seal a file: %s", err.text);
	HOLD(&file->volume->lock);
	file->failed = rc < 0;
	if (file->failed)
		file->due = clock_steady() + RETRY_AFTER;
	if (!list_empty(&file->unsettled_link))
		list_push(&file->volume->unsettled, &file->unsettled_link);
	file_put(file);
}

/* Returns whether there was anything to do. */
static bool take_turn(struct settler *settler, struct volume *volume)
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

	pthread_mutex_lock(&volume->lock);
	bool again = volume->settler_knows = !list_empty(&volume->unsettled);
	if (again) {
		HOLD(&settler->lock);
		list_push(&settler->volumes, &volume->settler_link);
	}
	pthread_mutex_unlock(&volume->lock);
	if (!again)
		volume_drop(&volume);
	return count > 0;
}

/* Waits until there are volumes to look at, and takes them; false when it is time to stop. */
static bool next_round(struct settler *settler, bool rest, struct list *out_round)
{
	HOLD(&settler->lock);
	while (!settler->stopping && list_empty(&settler->volumes))
		pthread_cond_wait(&settler->wake, &settler->lock);
	int64_t deadline = clock_steady() + TICK;
	while (rest && !settler->stopping &&
	       cond_wait_until(&settler->wake, &settler->lock, deadline))
		;
	if (!settler->stopping)
		list_splice(out_round, &settler->volumes);
	return !settler->stopping;
}

static void *run(void *argument)
{
	struct settler *settler = argument;
	struct list round;
	list_init(&round);
	pthread_setname_np(pthread_self(), "settler");
	for (bool busy = false; next_round(settler, !busy, &round);) {
		busy = false;
		for (struct list *link; (link = list_pop(&round));)
			busy |= take_turn(settler, CONTAINER_OF(link, struct volume, settler_link));
	}
	return NULL;
}

int settler_start(struct tree *tree, struct error *err)
{
	AUTO_FREE struct settler *settler = calloc(1, sizeof(*settler));
	if (!settler)
		return error_oom(err);
	list_init(&settler->volumes);
	int code = pthread_create(&settler->thread, NULL, run, settler);
	if (code)
		return error_set(err, code, "start a thread");
	tree->settler = TAKE(settler);
	return 0;
}

void settler_stop(struct tree *tree)
{
	struct settler *settler = tree->settler;
	pthread_mutex_lock(&settler->lock);
	settler->stopping = true;
	pthread_cond_signal(&settler->wake);
	pthread_mutex_unlock(&settler->lock);
	pthread_join(settler->thread, NULL);
	free(TAKE(tree->settler));
}
