/* completion.h - completions that wait in a list, and a thread that waits for one. */
#pragma once

#include <semaphore.h>

#include "fs/base/list.h"
#include "fs/store/store.h"

/* Queues a completion with its result. Returns false for no memory, without calling it. */
bool completion_list_add(struct list *waiters, struct completion then, int result);

/* Empties the list, completing each with `failure` or, if that is 0, its own result. */
void completion_list_complete(struct list *waiters, int failure);

/* Lets a thread wait for one completion. */
struct latch {
	sem_t done;
	int result;
};

/* Readies the latch and returns the completion that opens it. */
struct completion latch_arm(struct latch *latch);
int latch_wait(struct latch *latch);
