/* periodic_task.h - a thread that does one piece of work again and again, and backs off while it fails.
 *
 * Ownership: duty_new() hands you the duty, or NULL for no memory, and duty_free() ends it, once it
 *            is stopped; NULL is fine.
 * Locking:   any thread may call.
 */
#pragma once

#include "fs/base/error.h"

struct duty;

typedef int duty_work(void *context, bool is_awaited, struct error *err);

/* It works once at its start, and then `period` after each success, which may be NEVER. Between two
 * rounds that nobody awaits, it rests `rest` times as long as the first took. */
struct duty *duty_new(const char *name, duty_work *work, void *context, int64_t period, int rest);
MUST_CHECK int duty_start(struct duty *duty, struct error *err);
void duty_stop(struct duty *duty);
void duty_free(struct duty *duty);

/* Asks for a round, unless it is backing off from -EHOSTUNREACH. */
void duty_nudge(struct duty *duty);

/* Asks for a round at once, and gives a ticket for it. Once that has failed, ask again. */
uint64_t duty_ask(struct duty *duty);

/* Waits until a steady deadline for that round. Returns its result, or 1 if it hasn't ended. */
MUST_CHECK int duty_await(struct duty *duty, uint64_t ticket, int64_t deadline, struct error *err);

/* The result of its last round. */
MUST_CHECK int duty_fault(struct duty *duty, struct error *err);
