/* lock.h - mutexes that end with their scope, timed waits, and a lock that starves nobody. */
#pragma once

#include <pthread.h>

#include "fs/base/macros.h"

static inline pthread_mutex_t *lock_enter(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void lock_leave(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define LOCK_JOIN(a, b) a##b
#define LOCK_NAME(line) LOCK_JOIN(held_, line)

/* Holds the mutex from here to the end of the enclosing block. */
#define HOLD(mutex)                                                                                \
	CLEANUP(lock_leave)                                                                        \
	__attribute__((unused)) pthread_mutex_t *LOCK_NAME(__LINE__) = lock_enter(mutex)

/* Waits for a signal or a steady deadline, which may be NEVER. False once that has passed. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);

/* A thread that takes a plain mutex in a loop can keep a waiter out for good. Here the waiter
 * holds the gate, so the looping thread queues behind it. Zeroed memory is an unlocked lock. */
struct fair_lock {
	pthread_mutex_t gate;
	pthread_mutex_t mutex;
};

/* Returns the mutex to unlock. */
pthread_mutex_t *fair_lock_enter(struct fair_lock *lock);

#define HOLD_FAIR(lock)                                                                            \
	CLEANUP(lock_leave)                                                                        \
	__attribute__((unused)) pthread_mutex_t *LOCK_NAME(__LINE__) = fair_lock_enter(lock)
