/* periodic_task.h - a worker (see worker.h) for rounds that talk to the bucket: it repeats them,
 * backs off while they fail, and lets a caller wait for a round's result.
 *
 * Ownership: periodic_task_new() hands you the task, or NULL for no memory. Stop it before
 *            periodic_task_free(). Stopping and freeing take NULL.
 * Locking:   any thread may call. A round runs with no lock held.
 */
#pragma once

#include "fs/base/error.h"

struct periodic_task;

/* Does one round. `is_awaited` says that periodic_task_request_run() asked for it. */
typedef int periodic_task_fn(void *context, bool is_awaited, struct error *err);

/* The task runs a round at its start, and then `period` after each success; `period` may be NEVER.
 * Before a round that nobody awaits, it rests `rest` times as long as the last round took. */
struct periodic_task *periodic_task_new(const char *name, periodic_task_fn *work, void *context,
                                        int64_t period, int rest);
MUST_CHECK int periodic_task_start(struct periodic_task *task, struct error *err);
void periodic_task_stop(struct periodic_task *task);
void periodic_task_free(struct periodic_task *task);

/* Asks for a round, unless the task is backing off from -EHOSTUNREACH. */
void periodic_task_wake(struct periodic_task *task);

/* Asks for a round at once, and returns a ticket for periodic_task_wait(). A ticket stands for one
 * round: to retry after a failure, ask again. */
uint64_t periodic_task_request_run(struct periodic_task *task);

/* Waits for the ticket's round until a steady deadline. Returns the round's result, or 1 if it
 * hasn't ended by then. -ECANCELED if the task was stopped first. */
MUST_CHECK int periodic_task_wait(struct periodic_task *task, uint64_t ticket, int64_t deadline,
                                  struct error *err);

/* Returns the result of the last round. */
MUST_CHECK int periodic_task_last_error(struct periodic_task *task, struct error *err);
