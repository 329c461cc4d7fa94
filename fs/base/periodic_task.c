#include "fs/base/periodic_task.h"

#include <stdlib.h>
#include <string.h>

#include "fs/base/clock.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"

#define BACKOFF_MIN SECOND
#define BACKOFF_MAX (60 * SECOND)

struct duty {
	const char *name;
	duty_work *work;
	void *context;
	int64_t period;
	int rest;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* for all below */
	pthread_cond_t wake, ended;
	int64_t due, rested_at, backoff;
	uint64_t asked, answered;
	bool is_nudged, is_stopping;
	struct error fault; /* code 0 after a success */
};

struct duty *duty_new(const char *name, duty_work *work, void *context, int64_t period, int rest)
{
	struct duty *duty = calloc(1, sizeof(*duty));
	if (duty)
		*duty = (struct duty){ name, work, context, period, rest };
	return duty;
}

static int64_t next_round(const struct duty *duty)
{
	if (duty->asked > duty->answered)
		return 0;
	bool heeds = duty->is_nudged && duty->fault.code != EHOSTUNREACH;
	return MAX(heeds ? 0 : duty->due, duty->rested_at);
}

/* Hosts that lost the bucket together mustn't all come back in the same second. */
static void back_off(struct duty *duty, int rc, const struct error *err)
{
	if (rc != -ECANCELED && duty->fault.code != -rc)
		log_line("%s: %s", duty->name, err->text);
	duty->fault = *err;
	duty->fault.code = -rc;
	duty->backoff = MIN(MAX(2 * duty->backoff, BACKOFF_MIN), BACKOFF_MAX);
	duty->due = clock_steady() + duty->backoff / 2 +
	            arc4random_uniform((uint32_t)(duty->backoff / 2 / MILLISECOND)) * MILLISECOND;
}

static void do_round(struct duty *duty)
{
	uint64_t ticket = duty->asked;
	bool is_awaited = ticket > duty->answered;
	int64_t began = clock_steady();
	struct error err;
	duty->is_nudged = false;
	pthread_mutex_unlock(&duty->lock);
	int rc = duty->work(duty->context, is_awaited, &err);
	pthread_mutex_lock(&duty->lock);

	int64_t now = clock_steady();
	duty->rested_at = now + (now - began) * duty->rest;
	if (rc < 0) {
		back_off(duty, rc, &err);
	} else {
		duty->fault.code = 0;
		duty->backoff = 0;
		duty->due = duty->period == NEVER ? NEVER : now + duty->period;
	}
	duty->answered = ticket;
	pthread_cond_broadcast(&duty->ended);
}

static void *run(void *argument)
{
	struct duty *duty = argument;
	pthread_setname_np(pthread_self(), duty->name);
	HOLD(&duty->lock);
	while (!duty->is_stopping) {
		if (clock_steady() >= next_round(duty))
			do_round(duty);
		else
			cond_wait_until(&duty->wake, &duty->lock, next_round(duty));
	}
	return NULL;
}

int duty_start(struct duty *duty, struct error *err)
{
	int code = pthread_create(&duty->thread, NULL, run, duty);
	duty->has_thread = code == 0;
	return code ? error_set(err, code, "start a thread") : 0;
}

void duty_stop(struct duty *duty)
{
	if (!duty)
		return;
	pthread_mutex_lock(&duty->lock);
	duty->is_stopping = true;
	pthread_cond_signal(&duty->wake);
	pthread_cond_broadcast(&duty->ended);
	pthread_mutex_unlock(&duty->lock);
	if (duty->has_thread)
		pthread_join(duty->thread, NULL);
	duty->has_thread = false;
}

void duty_free(struct duty *duty)
{
	free(duty);
}

void duty_nudge(struct duty *duty)
{
	HOLD(&duty->lock);
	duty->is_nudged = true;
	pthread_cond_signal(&duty->wake);
}

uint64_t duty_ask(struct duty *duty)
{
	HOLD(&duty->lock);
	pthread_cond_signal(&duty->wake);
	return ++duty->asked;
}

static int copy_fault(const struct duty *duty, struct error *err)
{
	if (duty->fault.code && err)
		*err = duty->fault;
	return -duty->fault.code;
}

int duty_await(struct duty *duty, uint64_t ticket, int64_t deadline, struct error *err)
{
	HOLD(&duty->lock);
	while (duty->answered < ticket && !duty->is_stopping)
		if (!cond_wait_until(&duty->ended, &duty->lock, deadline))
			return 1;
	return duty->answered < ticket ? error_say(err, ECANCELED, "the daemon is stopping")
	                               : copy_fault(duty, err);
}

int duty_fault(struct duty *duty, struct error *err)
{
	HOLD(&duty->lock);
	return copy_fault(duty, err);
}
