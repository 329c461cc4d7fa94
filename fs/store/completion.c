#include "fs/store/completion.h"

#include <stdlib.h>
#include <unistd.h>

struct queued_completion {
	struct list link;
	struct completion then;
	int result;
};

bool completion_list_add(struct list *waiters, struct completion then, int result)
{
	struct queued_completion *waiter = malloc(sizeof(*waiter));
	if (!waiter)
		return false;
	*waiter = (struct queued_completion){ .then = then, .result = result };
	list_init(&waiter->link);
	list_push(waiters, &waiter->link);
	return true;
}

void completion_list_complete(struct list *waiters, int failure)
{
	for (struct list *link; (link = list_pop(waiters));) {
		struct queued_completion *waiter =
			CONTAINER_OF(link, struct queued_completion, link);
		waiter->then.call(waiter->then.argument, failure ? failure : waiter->result);
		free(waiter);
	}
}

static void open_latch(void *argument, int result)
{
	struct latch *latch = argument;
	latch->result = result;
	sem_post(&latch->done);
}

struct completion latch_arm(struct latch *latch)
{
	sem_init(&latch->done, 0, 0);
	return (struct completion){ open_latch, latch };
}

int latch_wait(struct latch *latch)
{
	TEMP_FAILURE_RETRY(sem_wait(&latch->done));
	sem_destroy(&latch->done);
	return latch->result;
}
