/* A thread for the requests that can't be answered without waiting, so that those threads which
 * serve all the others never do. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"

struct errands {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct list queue;
	bool stopping;
};

static struct errand *next_errand(struct errands *errands)
{
	HOLD(&errands->lock);
	while (!errands->stopping && list_empty(&errands->queue))
		pthread_cond_wait(&errands->wake, &errands->lock);
	struct list *link = list_pop(&errands->queue);
	return link ? CONTAINER_OF(link, struct errand, link) : NULL;
}

static void *run(void *argument)
{
	struct mount *mount = argument;
	pthread_setname_np(pthread_self(), "errands");
	for (struct errand *errand; (errand = next_errand(mount->errands)); free(errand))
		errand->run(mount, errand);
	return NULL;
}

int errands_start(struct mount *mount, struct error *err)
{
	mount->errands = calloc(1, sizeof(*mount->errands));
	if (!mount->errands)
		return error_oom(err);
	list_init(&mount->errands->queue);
	int code = pthread_create(&mount->errands->thread, NULL, run, mount);
	if (code == 0)
		return 0;
	free(TAKE(mount->errands));
	return error_set(err, code, "start a thread");
}

void errands_stop(struct mount *mount)
{
	struct errands *errands = mount->errands;
	if (!errands)
		return;
	pthread_mutex_lock(&errands->lock);
	errands->stopping = true;
	pthread_cond_signal(&errands->wake);
	pthread_mutex_unlock(&errands->lock);
	pthread_join(errands->thread, NULL);
}

bool errands_add(struct mount *mount, struct errand *errand)
{
	struct errands *errands = mount->errands;
	HOLD(&errands->lock);
	if (errands->stopping)
		return false;
	list_init(&errand->link);
	list_push(&errands->queue, &errand->link);
	pthread_cond_signal(&errands->wake);
	return true;
}

void errands_answer(fuse_req_t request, const struct errand *errand, size_t size)
{
	struct errand *copy = malloc(size);
	if (copy && errands_add(mount_of(request), memcpy(copy, errand, size)))
		return;
	fuse_reply_err(request, copy ? ENOTCONN : ENOMEM);
	free(copy);
}
