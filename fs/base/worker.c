#include "fs/base/worker.h"

#include "fs/base/clock.h"

/* Waits until a round is due. False if the worker is to stop instead. */
static bool wait_for_round(struct worker *worker)
{
	HOLD(&worker->lock);
	while (!worker->is_stopping && clock_steady() < worker->due)
		cond_wait_until(&worker->changed, &worker->lock, worker->due);
	worker->due = NEVER;
	return !worker->is_stopping;
}

static void *run_rounds(void *argument)
{
	struct worker *worker = argument;
	pthread_setname_np(pthread_self(), worker->name);
	while (wait_for_round(worker))
		worker_wake_at(worker, worker->round(worker->context));
	return NULL;
}

int worker_start(struct worker *worker, const char *name, worker_round *round, void *context,
                 struct error *err)
{
	worker->name = name;
	worker->round = round;
	worker->context = context;
	int code = pthread_create(&worker->thread, NULL, run_rounds, worker);
	if (code)
		return error_set(err, code, "start the thread '%s'", name);
	worker->has_thread = true;
	return 0;
}

int worker_start_at(struct worker *worker, const char *name, worker_round *round, void *context,
                    int64_t first_due, struct error *err)
{
	worker->due = first_due;
	return worker_start(worker, name, round, context, err);
}

void worker_wake_at(struct worker *worker, int64_t when)
{
	HOLD(&worker->lock);
	if (when >= worker->due)
		return;
	worker->due = when;
	pthread_cond_signal(&worker->changed);
}

bool worker_is_stopping(struct worker *worker)
{
	HOLD(&worker->lock);
	return worker->is_stopping;
}

void worker_stop(struct worker *worker)
{
	mutex_lock(&worker->lock);
	worker->is_stopping = true;
	pthread_cond_signal(&worker->changed);
	mutex_unlock(&worker->lock);
	if (worker->has_thread)
		pthread_join(worker->thread, NULL);
	worker->has_thread = false;
}
