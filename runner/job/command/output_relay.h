/* output_relay.h - one output stream of a command, copied to a log, to the command's subscribers,
 * and to the caller's pipe if there is one.
 *
 * The relay acts as a pipe would: a slow reader or subscriber holds the command up, and a reader
 * that closes the pipe gives the command SIGPIPE.
 *
 * Ownership: start a relay with output_relay_new(), and end it with output_relay_close(). It owns
 *            its descriptors, and borrows the command and the log.
 * Locking:   one thread at a time, with the job unlocked. Only writing the log ever waits, and only
 *            for the disk.
 */
#pragma once

#include <poll.h>

#include "fs/base/buffer.h"
#include "runner/job/command/job_log.h"

struct job_command;

struct output_relay {
	struct job_command *command;
	size_t stream; /* 0 for stdout, 1 for stderr. */
	/* The command's output, and the caller's pipe. Both are non-blocking, and -1 if absent or
	 * closed. */
	int source, sink;
	struct job_log *log;
	struct buffer pending; /* The bytes that the sink has yet to take. */
	struct buffer tail;    /* The end of what the command has written. */
	bool log_only;         /* The command has ended, so further output is only logged. */
	bool reader_closed;    /* The reader closed the sink before the command ended. */
};

struct output_relay output_relay_new(struct job_command *command, size_t stream,
                                     struct job_log *log);
void output_relay_close(struct output_relay *relay);

/* output_relay_fill_pollfds() fills in two descriptors to poll, and output_relay_process() acts on
 * the results. */
void output_relay_fill_pollfds(const struct output_relay *relay, struct pollfd waits[2]);
void output_relay_process(struct output_relay *relay, const struct pollfd waits[2]);

/* Reads what was written so far, which is the last that the reader and the subscribers get. */
void output_relay_end_output(struct output_relay *relay);

/* Like output_relay_end_output(), and closes the source. */
void output_relay_drain(struct output_relay *relay);

/* Closes the sink, and discards what is pending. */
void output_relay_drop_reader(struct output_relay *relay);
