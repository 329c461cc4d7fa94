/* periodic_task.h - a thread that does one piece of work again and again, and backs off while it
 * fails.
 *
 * Ownership: periodic_task_new() hands you the duty, or NULL for no memory, and
 * periodic_task_free() ends it, once it is stopped; NULL is fine. Locking:   any thread may call.
 */
#pragma once

#include "fs/base/error.h"

struct periodic_task;

typedef int periodic_task_fn(void *context, bool is_awaited, struct error *err);

/* It works once at its start, and then `period` after each success, which may be NEVER. Between two
 * rounds that nobody awaits, it rests `rest` times as long as the first took. */
struct periodic_task *periodic_task_new(const char *name, periodic_task_fn *work, void *context,
                                        int64_t period, int rest);
MUST_CHECK int periodic_task_start(struct periodic_task *task, struct error *err);
void periodic_task_stop(struct periodic_task *task);
void periodic_task_free(struct periodic_task *task);

/* Asks for a round, unless it is backing off from -EHOSTUNREACH. */
void periodic_task_wake(struct periodic_task *task);

/* Asks for a round at once, and gives a ticket for it. Once that has failed, ask again. */
uint64_t periodic_task_request_run(struct periodic_task *task);

/* Waits until a steady deadline for that round. Returns its result, or 1 if it hasn't ended. */
MUST_CHECK int periodic_task_wait(struct periodic_task *task, uint64_t ticket, int64_t deadline,
                                  struct error *err);

/* The result of its last round. */
MUST_CHECK int periodic_task_last_error(struct periodic_task *task, struct error *err);
