/* worker.h - a thread that does rounds of one kind of work, each when it is due or asked for.
 *
 * Ownership: start with a zeroed worker. worker_stop() ends its thread, and is fine for a worker
 *            that never started. The worker borrows its context.
 * Locking:   any thread may call, with any lock held, except that worker_stop() waits for the
 *            round in progress. A round runs with no lock held.
 */
#pragma once

#include "fs/base/error.h"
#include "fs/base/lock.h"

/* Does one round, and returns the steady time at which the next is due: 0 for at once, or NEVER. */
typedef int64_t worker_round(void *context);

struct worker {
	const char *name;
	worker_round *round;
	void *context;
	pthread_t thread;
	bool has_thread;

	MUTEX(RANK_WORKER) lock; /* Guards the fields below. */
	pthread_cond_t changed;
	int64_t due;
	bool is_stopping;
};

/* Starts the thread, which does a first round at once. `name` is a constant of up to 15 bytes. */
MUST_CHECK int worker_start(struct worker *worker, const char *name, worker_round *round,
                            void *context, struct error *err);

/* As worker_start(), but the first round is due at the steady time `first_due`, or NEVER. */
MUST_CHECK int worker_start_at(struct worker *worker, const char *name, worker_round *round,
                               void *context, int64_t first_due, struct error *err);

/* Makes a round begin no later than the steady time `when`; 0 is now. A call during a round asks
 * for a further one, so no request is lost. */
void worker_wake_at(struct worker *worker, int64_t when);

/* Whether worker_stop() was called. A long round checks this, to return early. */
bool worker_is_stopping(struct worker *worker);

/* Lets the round in progress end, and begins no other. */
void worker_stop(struct worker *worker);
