/* request.h - one request to the daemon, and the messages that answer it. */
#pragma once

#include "fs/base/error.h"
#include "fs/base/wire.h"

/* Bytes of a file, which wait in a pipe. */
struct reply_block {
	size_t file;
	uint64_t offset, size;
	int pipe;
};

/* Where the messages before the result go. One that has no receiver is a failure. */
struct reply_handlers {
	int (*row)(void *context, const json_t *row, struct error *err);
	/* The pipes by the number of the descriptor that each stands for, or -1. The callee may
	 * take them with take_fd(). */
	int (*streams)(void *context, int pipes[3], struct error *err);
	/* Must read the block's bytes. With it, `streams` leaves "stdout" alone, which has them. */
	int (*block)(void *context, const struct reply_block *block, struct error *err);
	void *context;
};

/* A `row` for a receiver whose context is a JSON array. */
MUST_CHECK int request_append_row(void *array, const json_t *row, struct error *err);

/* Reads up to the result, showing warnings and progress. -ECONNRESET if the daemon is lost before
 * that. `receiver` and out_result may be NULL. */
MUST_CHECK int request_await(struct wire *wire, const struct reply_handlers *receiver,
                             json_t **out_result, struct error *err);

/* Reaches the daemon of `store` (see reach.h), sends `request`, which it consumes, and awaits. */
MUST_CHECK int request_make(const char *store, json_t *request,
                            const struct reply_handlers *receiver, json_t **out_result,
                            struct error *err);

/* The same for one that leaves something to clean up when it is interrupted: a line of progress, or
 * files. It then fails, and main() ends by the signal (see interrupt.h). */
MUST_CHECK int request_make_interruptible(const char *store, json_t *request,
                                          const struct reply_handlers *receiver,
                                          json_t **out_result, struct error *err);

/* Returns once the store has no daemon, and all is committed and unmounted. It fails, and the
 * daemon stays, if changes can't be committed and the stop isn't forced. */
MUST_CHECK int request_stop_daemon(const char *store, bool is_forced, struct error *err);

/* For what no jobfsd of this version sends. */
#define error_unexpected_reply(err) error_msg(err, EBADMSG, "the daemon sent an unexpected message")

/* Letting a request clean up before SIGINT, SIGTERM or SIGHUP ends the process.
 *
 * The signal shuts the connection, so the request fails as any other would. A second one ends the
 * process at once. A signal that is ignored stays so.
 *
 * Locking: for a process with one thread.
 */

/* Starts to catch the signals. Call it again with -1 before the socket is closed. */
void interrupt_watch(int socket);

/* -EINTR once a signal has come, for a loop that doesn't read the connection. */
MUST_CHECK int interrupt_check(struct error *err);

/* Ends the process by the signal that came, if one did. */
void interrupt_reraise(void);
