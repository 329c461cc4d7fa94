#include "fs/base/lock.h"

#include <errno.h>
#include <stdio.h>

#include "fs/base/clock.h"

#ifdef NDEBUG
#define CHECKS_RANKS false
#else
#define CHECKS_RANKS true
#endif

/* The mutex of each rank that this thread holds, if ranks are checked. */
static _Thread_local const pthread_mutex_t *held[RANKS];

static void check_rank(enum lock_rank rank)
{
	for (int other = rank; other < RANKS; other++) {
		if (!held[other])
			continue;
		(void)fprintf(stderr, "a lock of rank %d is taken under one of rank %d\n",
		              (int)rank, other);
		assert(!"locks are taken in the order of their ranks");
	}
}

pthread_mutex_t *lock_acquire(pthread_mutex_t *mutex, pthread_mutex_t *gate, enum lock_rank rank)
{
	if (CHECKS_RANKS) {
		check_rank(rank);
		held[rank] = mutex;
	}
	if (gate)
		pthread_mutex_lock(gate);
	pthread_mutex_lock(mutex);
	if (gate)
		pthread_mutex_unlock(gate);
	return mutex;
}

bool lock_try_acquire(pthread_mutex_t *mutex, enum lock_rank rank)
{
	if (CHECKS_RANKS)
		check_rank(rank);
	if (pthread_mutex_trylock(mutex) != 0)
		return false;
	if (CHECKS_RANKS)
		held[rank] = mutex;
	return true;
}

/* Returns the mutex's rank, or RANKS if this thread doesn't hold it. */
static int find_held(const pthread_mutex_t *mutex)
{
	int rank = 0;
	while (rank < RANKS && held[rank] != mutex)
		rank++;
	return rank;
}

bool lock_is_held(const pthread_mutex_t *mutex)
{
	return find_held(mutex) < RANKS;
}

void lock_release(pthread_mutex_t *mutex)
{
	assert(lock_is_held(mutex));
	if (CHECKS_RANKS)
		held[find_held(mutex)] = NULL;
	pthread_mutex_unlock(mutex);
}

bool lock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
	if (deadline == NEVER) {
		pthread_cond_wait(cond, mutex);
		return true;
	}
	struct timespec when = clock_timespec(deadline);
	return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &when) != ETIMEDOUT;
}
