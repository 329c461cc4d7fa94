/* request.h - one request to the daemon, and the messages that answer it. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"

/* A range of a file. Its bytes are waiting in `pipe`. */
struct reply_block {
	size_t file;
	uint64_t offset, size;
	int pipe;
};

/* Callbacks for the messages before the result. A message without a callback fails the request. */
struct reply_handlers {
	int (*row)(void *context, const json_t *row, struct error *err);
	/* `pipes` is indexed by stdio descriptor number, with -1 for none. The callee may take them
	 * with take_fd(). */
	int (*streams)(void *context, int pipes[3], struct error *err);
	/* Must read the block's bytes. If `block` is set, the "stdout" pipe carries the blocks, and
	 * `streams` doesn't get it. */
	int (*block)(void *context, const struct reply_block *block, struct error *err);
	void *context;
};

/* A `row` handler that appends to its context, a JSON array. */
MUST_CHECK int request_append_row(void *array, const json_t *row, struct error *err);

/* Reads messages up to the result, showing warnings and progress. -ECONNRESET if the daemon is lost
 * first. `handlers` and out_result may be NULL. */
MUST_CHECK int request_await(struct wire *wire, const struct reply_handlers *handlers,
                             json_t **out_result, struct error *err);

/* Connects to the daemon of `store` (see connect.h), sends `request`, which it consumes, and waits
 * for the result. */
MUST_CHECK int request_make(const char *store, json_t *request,
                            const struct reply_handlers *handlers, json_t **out_result,
                            struct error *err);

/* Like request_make(), for a request that must clean up files or a progress line if a signal
 * interrupts it. The request then fails, and main() ends the process with interrupt_reraise(). */
MUST_CHECK int request_make_interruptible(const char *store, json_t *request,
                                          const struct reply_handlers *handlers,
                                          json_t **out_result, struct error *err);

/* Returns once the store has no daemon, and all is committed and unmounted. It fails, and the
 * daemon stays, if changes can't be committed and the stop isn't forced. */
MUST_CHECK int request_stop_daemon(const char *store, bool is_forced, struct error *err);

/* The error for a message that no jobfsd of this version sends. */
#define error_unexpected_reply(err) error_msg(err, EBADMSG, "the daemon sent an unexpected message")

/* interrupt.c: lets a request clean up before SIGINT, SIGTERM or SIGHUP ends the process.
 *
 * The signal shuts the connection down, so the request takes its usual failure path. A second
 * signal ends the process at once. An ignored signal stays ignored.
 *
 * Locking:   only for a process with one thread.
 */

/* Starts to catch the signals. Call it again with -1 before the socket is closed. */
void interrupt_watch(int socket);

/* Returns -EINTR once a signal has come. For loops that don't read the connection. */
MUST_CHECK int interrupt_check(struct error *err);

/* Ends the process by the signal that came, if one did. */
void interrupt_reraise(void);
