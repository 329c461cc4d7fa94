#include "fs/base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

struct parallel_loop {
	int (*work)(void *context, size_t index, struct error *err);
	void *context;
	size_t count;
	struct error *err;
	_Atomic size_t next;
	_Atomic int result;
};

static void *run_loop(void *argument)
{
	struct parallel_loop *loop = argument;
	for (size_t index; loop->result == 0 && (index = loop->next++) < loop->count;) {
		struct error err;
		int rc = loop->work(loop->context, index, &err);
		if (rc < 0 && atomic_compare_exchange_strong(&loop->result, &(int){ 0 }, rc) &&
		    loop->err)
			*loop->err = err;
	}
	return NULL;
}

int parallel_each(size_t count, size_t threads,
                  int (*work)(void *context, size_t index, struct error *err), void *context,
                  struct error *err)
{
	struct parallel_loop loop = { work, context, count, err };
	pthread_t others[PARALLEL_MAX];
	size_t started = 0;
	while (started + 1 < MIN(MIN(threads, count), (size_t)PARALLEL_MAX) &&
	       pthread_create(&others[started], NULL, run_loop, &loop) == 0)
		started++;
	run_loop(&loop);
	while (started > 0)
		pthread_join(others[--started], NULL);
	return loop.result;
}
