#include "fs/base/lock.h"

#include <errno.h>

#include "fs/base/clock.h"

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
	if (deadline == NEVER) {
		pthread_cond_wait(cond, mutex);
		return true;
	}
	struct timespec when = clock_timespec(deadline);
	return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &when) != ETIMEDOUT;
}

pthread_mutex_t *fair_lock_enter(struct fair_lock *lock)
{
	HOLD(&lock->gate);
	return lock_enter(&lock->mutex);
}
