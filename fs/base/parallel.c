#include "fs/base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

struct crew {
	int (*work)(void *context, size_t index, struct error *err);
	void *context;
	size_t count;
	struct error *err;
	_Atomic size_t next;
	_Atomic int result;
};

static void *run(void *argument)
{
	struct crew *crew = argument;
	for (size_t index; crew->result == 0 && (index = crew->next++) < crew->count;) {
		struct error err;
		int rc = crew->work(crew->context, index, &err);
		if (rc < 0 && atomic_compare_exchange_strong(&crew->result, &(int){ 0 }, rc) &&
		    crew->err)
			*crew->err = err;
	}
	return NULL;
}

int parallel_each(size_t count, size_t threads,
                  int (*work)(void *context, size_t index, struct error *err), void *context,
                  struct error *err)
{
	struct crew crew = { work, context, count, err };
	pthread_t others[PARALLEL_MAX];
	size_t started = 0;
	while (started + 1 < MIN(MIN(threads, count), (size_t)PARALLEL_MAX) &&
	       pthread_create(&others[started], NULL, run, &crew) == 0)
		started++;
	run(&crew);
	while (started > 0)
		pthread_join(others[--started], NULL);
	return crew.result;
}
