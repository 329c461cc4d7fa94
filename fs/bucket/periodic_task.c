#include "fs/bucket/periodic_task.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/base/worker.h"

#define BACKOFF_MIN SECOND
#define BACKOFF_MAX (60 * SECOND)

struct periodic_task {
	const char *name;
	periodic_task_fn *work;
	void *context;
	int64_t period;
	int rest;
	struct worker worker;

	MUTEX(RANK_PERIODIC_TASK) lock; /* Guards the fields below. */
	pthread_cond_t round_ended;
	int64_t due, rested_at, backoff;
	uint64_t last_ticket, finished_ticket;
	bool is_woken;
	struct error last_error; /* code 0 after a success */
};

struct periodic_task *periodic_task_new(const char *name, periodic_task_fn *work, void *context,
                                        int64_t period, int rest)
{
	struct periodic_task *task = calloc(1, sizeof(*task));
	if (task)
		*task = (struct periodic_task){ name, work, context, period, rest };
	return task;
}

/* The steady time at which the next round is due. */
static int64_t next_round(const struct periodic_task *task)
{
	ASSERT_HELD(&task->lock);
	if (task->last_ticket > task->finished_ticket)
		return 0;
	bool is_wanted = task->is_woken && task->last_error.code != EHOSTUNREACH;
	return MAX(is_wanted ? 0 : task->due, task->rested_at);
}

/* The delay is random, so that hosts which lost the bucket together don't all come back in the same
 * second. */
static void back_off(struct periodic_task *task, int rc, const struct error *err)
{
	if (rc != -ECANCELED && task->last_error.code != -rc)
		log_line("%s: %s", task->name, err->text);
	task->last_error = *err;
	task->last_error.code = -rc;
	task->backoff = MIN(MAX(2 * task->backoff, BACKOFF_MIN), BACKOFF_MAX);
	task->due = clock_steady() + task->backoff / 2 +
	            arc4random_uniform((uint32_t)(task->backoff / 2 / MILLISECOND)) * MILLISECOND;
}

static void do_round(struct periodic_task *task)
{
	uint64_t ticket = task->last_ticket;
	bool is_awaited = ticket > task->finished_ticket;
	int64_t began = clock_steady();
	struct error err;
	task->is_woken = false;
	mutex_unlock(&task->lock);
	int rc = task->work(task->context, is_awaited, &err);
	mutex_lock(&task->lock);

	int64_t now = clock_steady();
	task->rested_at = now + (now - began) * task->rest;
	if (rc < 0) {
		back_off(task, rc, &err);
	} else {
		task->last_error.code = 0;
		task->backoff = 0;
		task->due = task->period == NEVER ? NEVER : now + task->period;
	}
	task->finished_ticket = ticket;
	pthread_cond_broadcast(&task->round_ended);
}

static int64_t run_if_due(void *context)
{
	struct periodic_task *task = context;
	HOLD(&task->lock);
	if (clock_steady() >= next_round(task))
		do_round(task);
	return next_round(task);
}

int periodic_task_start(struct periodic_task *task, struct error *err)
{
	return worker_start(&task->worker, task->name, run_if_due, task, err);
}

void periodic_task_stop(struct periodic_task *task)
{
	if (!task)
		return;
	worker_stop(&task->worker);
	HOLD(&task->lock);
	pthread_cond_broadcast(&task->round_ended);
}

void periodic_task_free(struct periodic_task *task)
{
	free(task);
}

void periodic_task_wake(struct periodic_task *task)
{
	HOLD(&task->lock);
	task->is_woken = true;
	worker_wake_at(&task->worker, next_round(task));
}

uint64_t periodic_task_request_run(struct periodic_task *task)
{
	HOLD(&task->lock);
	worker_wake_at(&task->worker, 0);
	return ++task->last_ticket;
}

static int copy_last_error(const struct periodic_task *task, struct error *err)
{
	if (task->last_error.code && err)
		*err = task->last_error;
	return -task->last_error.code;
}

int periodic_task_wait(struct periodic_task *task, uint64_t ticket, int64_t deadline,
                       struct error *err)
{
	HOLD(&task->lock);
	while (task->finished_ticket < ticket && !worker_is_stopping(&task->worker))
		if (!cond_wait_until(&task->round_ended, &task->lock, deadline))
			return 1;
	if (task->finished_ticket < ticket)
		return error_msg(err, ECANCELED, "the daemon is stopping");
	return copy_last_error(task, err);
}

int periodic_task_last_error(struct periodic_task *task, struct error *err)
{
	HOLD(&task->lock);
	return copy_last_error(task, err);
}
