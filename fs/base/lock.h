/* lock.h - mutexes with ranks, which end with their scope, and timed waits.
 *
 * A thread may take a mutex only while all that it holds have lower ranks (see lock_rank.h), so no
 * two threads can wait for each other. A build with assertions checks that at each call.
 *
 * Ownership: zeroed memory is an unlocked mutex or a new condition, and neither needs destroying.
 */
#pragma once

#include <assert.h>
#include <pthread.h>

#include "fs/base/lock_rank.h"
#include "fs/base/macros.h"

/* The type of a mutex, as in `MUTEX(RANK_VOLUME) lock;`. The rank is part of the type, as the size
 * of an array that doesn't exist, so it needs no memory and no initializer. */
#define MUTEX(rank)                                                                                \
	union {                                                                                    \
		pthread_mutex_t mutex;                                                             \
		char (*rank_as_size)[rank];                                                        \
	}
#define MUTEX_RANK(lock) ((enum lock_rank)sizeof(*(lock)->rank_as_size))

/* A thread that takes a plain mutex in a loop can keep a waiter out for good. Here the waiter holds
 * the gate, so the looping thread queues behind it. Take it with HOLD_FAIR() or fair_lock(). */
#define FAIR_MUTEX(rank)                                                                           \
	struct {                                                                                   \
		MUTEX(rank);                                                                       \
		pthread_mutex_t gate;                                                              \
	}

#define mutex_lock(lock) lock_acquire(&(lock)->mutex, NULL, MUTEX_RANK(lock))
#define fair_lock(lock) lock_acquire(&(lock)->mutex, &(lock)->gate, MUTEX_RANK(lock))
#define mutex_try_lock(lock) lock_try_acquire(&(lock)->mutex, MUTEX_RANK(lock))
#define mutex_unlock(lock) lock_release(&(lock)->mutex)

/* HOLD() and HOLD_FAIR() lock the mutex until the end of the enclosing block. */
#define HOLD(lock) LOCK_GUARD(__LINE__) = mutex_lock(lock)
#define HOLD_FAIR(lock) LOCK_GUARD(__LINE__) = fair_lock(lock)

#define ASSERT_HELD(lock) assert(lock_is_held(&(lock)->mutex))
#define ASSERT_NOT_HELD(lock) assert(!lock_is_held(&(lock)->mutex))

/* cond_wait_until() waits for a signal or a steady deadline, which may be NEVER. It returns false
 * once the deadline has passed. */
#define cond_wait(cond, lock) pthread_cond_wait(cond, &(lock)->mutex)
#define cond_wait_until(cond, lock, deadline) lock_wait_until(cond, &(lock)->mutex, deadline)

/* The rest of this file implements the macros above. */
pthread_mutex_t *lock_acquire(pthread_mutex_t *mutex, pthread_mutex_t *gate, enum lock_rank rank);
bool lock_try_acquire(pthread_mutex_t *mutex, enum lock_rank rank);
void lock_release(pthread_mutex_t *mutex);
bool lock_is_held(const pthread_mutex_t *mutex); /* by this thread; only with assertions */
bool lock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);

static inline void lock_end_guard(pthread_mutex_t **mutex)
{
	lock_release(*mutex);
}

#define LOCK_GUARD(line) LOCK_GUARD_AT(line)
#define LOCK_GUARD_AT(line)                                                                        \
	CLEANUP(lock_end_guard) __attribute__((unused)) pthread_mutex_t *held_##line
