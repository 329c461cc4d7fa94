#include "fs/bucket/periodic_task.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"

#define BACKOFF_MIN SECOND
#define BACKOFF_MAX (60 * SECOND)

struct periodic_task {
	const char *name;
	periodic_task_fn *work;
	void *context;
	int64_t period;
	int rest;
	pthread_t thread;
	bool has_thread;

	MUTEX(RANK_PERIODIC_TASK) lock; /* for all below */
	pthread_cond_t wake, ended;
	int64_t due, rested_at, backoff;
	uint64_t asked, answered;
	bool is_nudged, is_stopping;
	struct error fault; /* code 0 after a success */
};

struct periodic_task *periodic_task_new(const char *name, periodic_task_fn *work, void *context,
                                        int64_t period, int rest)
{
	struct periodic_task *task = calloc(1, sizeof(*task));
	if (task)
		*task = (struct periodic_task){ name, work, context, period, rest };
	return task;
}

static int64_t next_round(const struct periodic_task *task)
{
	if (task->asked > task->answered)
		return 0;
	bool heeds = task->is_nudged && task->fault.code != EHOSTUNREACH;
	return MAX(heeds ? 0 : task->due, task->rested_at);
}

/* Hosts that lost the bucket together mustn't all come back in the same second. */
static void back_off(struct periodic_task *task, int rc, const struct error *err)
{
	if (rc != -ECANCELED && task->fault.code != -rc)
		log_line("%s: %s", task->name, err->text);
	task->fault = *err;
	task->fault.code = -rc;
	task->backoff = MIN(MAX(2 * task->backoff, BACKOFF_MIN), BACKOFF_MAX);
	task->due = clock_steady() + task->backoff / 2 +
	            arc4random_uniform((uint32_t)(task->backoff / 2 / MILLISECOND)) * MILLISECOND;
}

static void do_round(struct periodic_task *task)
{
	uint64_t ticket = task->asked;
	bool is_awaited = ticket > task->answered;
	int64_t began = clock_steady();
	struct error err;
	task->is_nudged = false;
	mutex_unlock(&task->lock);
	int rc = task->work(task->context, is_awaited, &err);
	mutex_lock(&task->lock);

	int64_t now = clock_steady();
	task->rested_at = now + (now - began) * task->rest;
	if (rc < 0) {
		back_off(task, rc, &err);
	} else {
		task->fault.code = 0;
		task->backoff = 0;
		task->due = task->period == NEVER ? NEVER : now + task->period;
	}
	task->answered = ticket;
	pthread_cond_broadcast(&task->ended);
}

static void *run(void *argument)
{
	struct periodic_task *task = argument;
	pthread_setname_np(pthread_self(), task->name);
	HOLD(&task->lock);
	while (!task->is_stopping) {
		if (clock_steady() >= next_round(task))
			do_round(task);
		else
			cond_wait_until(&task->wake, &task->lock, next_round(task));
	}
	return NULL;
}

int periodic_task_start(struct periodic_task *task, struct error *err)
{
	int code = pthread_create(&task->thread, NULL, run, task);
	task->has_thread = code == 0;
	return code ? error_set(err, code, "start a thread") : 0;
}

void periodic_task_stop(struct periodic_task *task)
{
	if (!task)
		return;
	mutex_lock(&task->lock);
	task->is_stopping = true;
	pthread_cond_signal(&task->wake);
	pthread_cond_broadcast(&task->ended);
	mutex_unlock(&task->lock);
	if (task->has_thread)
		pthread_join(task->thread, NULL);
	task->has_thread = false;
}

void periodic_task_free(struct periodic_task *task)
{
	free(task);
}

void periodic_task_wake(struct periodic_task *task)
{
	HOLD(&task->lock);
	task->is_nudged = true;
	pthread_cond_signal(&task->wake);
}

uint64_t periodic_task_request_run(struct periodic_task *task)
{
	HOLD(&task->lock);
	pthread_cond_signal(&task->wake);
	return ++task->asked;
}

static int copy_fault(const struct periodic_task *task, struct error *err)
{
	if (task->fault.code && err)
		*err = task->fault;
	return -task->fault.code;
}

int periodic_task_wait(struct periodic_task *task, uint64_t ticket, int64_t deadline,
                       struct error *err)
{
	HOLD(&task->lock);
	while (task->answered < ticket && !task->is_stopping)
		if (!cond_wait_until(&task->ended, &task->lock, deadline))
			return 1;
	return task->answered < ticket ? error_msg(err, ECANCELED, "the daemon is stopping")
	                               : copy_fault(task, err);
}

int periodic_task_last_error(struct periodic_task *task, struct error *err)
{
	HOLD(&task->lock);
	return copy_fault(task, err);
}
