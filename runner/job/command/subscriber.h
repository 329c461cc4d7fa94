/* subscriber.h - following a command: its status, and its output from the moment of subscribing.
 *
 * Every front end follows a command in this way. The command's thread puts output straight into
 * each subscriber's queue, beside writing it to the job's logs.
 *
 * 1. A subscriber that falls behind holds the command up, as a full pipe would. With no subscriber,
 *    the output goes to the logs alone.
 * 2. A subscriber gets no output before the command's pid, and all of its output no later than the
 *    status that says `done`. The command's end doesn't wait for a subscriber to read.
 * 3. Freeing a subscriber has no other effect on the command.
 *
 * Ownership: subscriber_new() hands you the subscriber and subscriber_free() ends it; NULL is fine.
 *            Once subscribed, it holds a reference to its command.
 * Locking:   one thread at a time for each subscriber. Only subscriber_wait() waits.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/job/command/command.h"

enum {
	/* The limit for one command. Subscribers to the status alone don't count. */
	OUTPUT_SUBSCRIBERS_MAX = 16
};

enum subscription {
	SUBSCRIBE_STATUS,
	SUBSCRIBE_OUTPUT, /* The status too. */
};

/* Pass the new subscriber to command_subscribe() or, so as to miss no output, put it in the
 * command_request that starts the command. */
MUST_CHECK int subscriber_new(enum subscription subscription,
                              struct command_subscriber **out_subscriber, struct error *err);
void subscriber_free(struct command_subscriber *subscriber);

static inline void subscriber_cleanup(struct command_subscriber **subscriber)
{
	subscriber_free(*subscriber);
}

#define AUTO_SUBSCRIBER CLEANUP(subscriber_cleanup)

/* For SUBSCRIBE_OUTPUT, fails with -ENOENT if the command is done, and -EAGAIN at the limit. */
MUST_CHECK int command_subscribe(struct job_command *command, struct command_subscriber *subscriber,
                                 struct error *err);

/* Returns the command, borrowed. */
struct job_command *subscriber_command(const struct command_subscriber *subscriber);

/* The descriptor becomes readable when there is more since the last subscriber_read(). */
int subscriber_fd(const struct command_subscriber *subscriber);

/* Gives the status, and moves the queued stdout and stderr into two empty buffers, which the caller
 * frees. A terminal has only the first. A buffer that has failed lost output for lack of memory.
 * `out_output` may be NULL for SUBSCRIBE_STATUS. */
void subscriber_read(struct command_subscriber *subscriber, struct command_status *out_status,
                     struct buffer out_output[2]);

/* What is kept of one stream, for a front end that replies once the command is done. */
struct output_capture {
	size_t head_max, tail_max;
	struct buffer
		bytes; /* The stream's first `head_max` bytes, and then its last `tail_max`. */
	uint64_t size; /* Of the whole stream. */
};

enum command_milestone {
	COMMAND_STARTED,
	COMMAND_HAS_PID,
	COMMAND_DONE,
};

struct command_wait {
	enum command_milestone until;
	int64_t deadline; /* A steady time, or NEVER. */
	struct waiter waiter;
	struct output_capture *captures; /* For stdout and stderr; NULL for SUBSCRIBE_STATUS. */
};

/* Reads until the command reaches the milestone or is done, or until the deadline, which is not a
 * failure. It fails only as the waiter does. */
MUST_CHECK int subscriber_wait(struct command_subscriber *subscriber,
                               const struct command_wait *wait, struct command_status *out_status,
                               struct error *err);
